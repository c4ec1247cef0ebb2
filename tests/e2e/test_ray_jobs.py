"""A Ray job's client gets the job's own result through the head Service, whatever Helm does meanwhile."""

import base64
import json
import shlex

import pytest

from tests.e2e import shop
from tests.lab.process import wait_for
from tests.lab.release import Release, merge

pytestmark = pytest.mark.matrix
# A job runs until a file appears on its head, and exits with the number in it.
JOB = "echo began-{0}; until [ -s /tmp/{0} ]; do sleep 0.2; done; echo ended-{0}; exit $(cat /tmp/{0})"
# The kubelet records this many Events for a pod, and then one every five minutes.
KUBELETS_BURST = 25
POLL = """
import sys, time
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient()
while not (status := client.get_job_status(sys.argv[1])).is_terminal():
    time.sleep(0.3)
print(status)
"""


def values(version, *overrides, **rollout):
    common = {"env": [{"name": "VERSION", "value": version}], "resources": shop.SMALL}
    return merge({"common": common, "rollout": {"keepPrevious": 0, **rollout}}, *overrides)


class Client:
    """Ray's own command line, in a pod outside the release."""

    def __init__(self, release):
        self.release, self.namespace = release, release.namespace
        self.namespace.start_pod("client", ["sleep", "900"], image=self.namespace.cluster.images.ray, memory="2Gi")
        self.url, self.headers = f"http://{release.fullname}-head:8265", {}
        self.env = ["env", "HOME=/tmp", "PYTHONUNBUFFERED=1", "RAY_AUTH_MODE=disabled", f"RAY_ADDRESS={self.url}"]
        for secret in self.namespace.get("secrets"):
            if token := base64.b64decode(secret.get("data", {}).get("auth_token", "")).decode():
                self.env += ["RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={token}"]
                self.headers = {"Authorization": f"Bearer {token}"}

    def run(self, *args):
        return self.namespace.exec("client", *self.env, "ray", "job", *args)

    def start(self, name, *command):
        script = f"({shlex.join([*self.env, *command])}; echo exit=$?) >/tmp/{name}.out 2>&1 </dev/null &"
        self.namespace.exec("client", "sh", "-c", script)

    def submit(self, job):
        self.start(job, "ray", "job", "submit", f"--submission-id={job}", "--", "sh", "-c", JOB.format(job))
        self.output(job, f"began-{job}\n")

    def output(self, name, until="exit="):
        def read():
            text = self.namespace.exec("client", "cat", f"/tmp/{name}.out")
            assert until in text or "exit=" not in text, text
            return until in text and text

        return wait_for(read, f"{until} from {name}", 90, 1)

    def ask(self, path, **request):
        return self.namespace.http(f"{self.url}/api/jobs/{path}", **{"headers": self.headers, **request})

    def post(self, job):
        body = json.dumps({"submission_id": job, "entrypoint": JOB.format(job)})
        assert self.ask("", method="POST", body=body).status == 200
        wait_for(lambda: self.status(job) == "RUNNING", f"{job} to run", 60, 1)

    def status(self, job):
        answer = self.ask(job)
        assert answer.status == 200, answer
        return answer.json()["status"]

    def end(self, head, job, code):
        self.namespace.exec(head, "sh", "-c", f"echo {code} >/tmp/{job}")


def test_jobs_keep_their_results_over_two_upgrades_and_a_rollback(namespace):
    release, policy = Release(namespace), {"networkPolicy": {"enabled": True}}
    release.install(values("v1", policy))
    client, (first,) = Client(release), shop.live_pods(release, "head")
    client.submit("good")
    client.submit("bad")
    client.post("endless")
    client.start("scheduler", "python3", "-c", POLL, "good")

    release.upgrade(values("v2", policy))
    release.upgrade(values("v3", policy, keepPrevious=600))
    client.start("follower", "ray", "job", "logs", "--follow", "good")
    client.output("follower", "began-good\n")
    assert "Job 'endless' was stopped" in client.run("stop", "endless")
    assert client.ask("unknown").status == 404
    assert client.ask("good", headers={}).status == 401
    client.post("newer")
    (third,) = shop.live_pods(release, "head")

    release.rollback(2)
    assert client.status("newer") == "RUNNING"
    for head, job, code in ((first, "good", 0), (first, "bad", 3), (third, "newer", 0)):
        client.end(head, job, code)
    assert client.output("good").endswith("exit=0\n")
    assert "Job 'bad' failed" in client.output("bad")
    assert client.output("bad").endswith("exit=1\n")
    assert client.output("scheduler").endswith("SUCCEEDED\nexit=0\n")
    assert "Job 'good' succeeded" in client.output("follower")

    shop.wait_until_only_live_is_left(release)
    assert [client.status(job) for job in ("good", "bad", "endless", "newer")] == [
        *("SUCCEEDED", "FAILED", "STOPPED", "SUCCEEDED")
    ]
    assert "\nended-bad\n" in client.run("logs", "bad")


def test_recreate_keeps_results_and_an_uninstall_names_the_jobs_that_it_ends(namespace):
    release, no_auth = Release(namespace), {"auth": {"enabled": False}}
    release.install(values("v1", no_auth))
    client, (first,) = Client(release), shop.live_pods(release, "head")
    client.post("earlier")
    release.upgrade(values("v2", no_auth))
    assert client.status("earlier") == "RUNNING"
    client.end(first, "earlier", 3)
    shop.wait_until_only_live_is_left(release)

    client.submit("good")
    (second,) = shop.live_pods(release, "head")
    upgrade = release.start_upgrade(values("v3", no_auth, strategy="recreate"))
    wait_for(lambda: "for users' work" in namespace.kubectl("events"), "the upgrade to wait", 90, 1)
    client.end(second, "good", 0)
    assert client.output("good").endswith("exit=0\n")
    upgrade.wait()
    assert [client.status(job) for job in ("earlier", "good")] == ["FAILED", "SUCCEEDED"]
    assert "ended-earlier" in client.ask("earlier/logs").json()["logs"]

    client.post("nightly")
    (name,) = shop.names(shop.live_pods(release, "head"))
    hold = ("patch", "pod", name, "--type=merge", "-p")
    namespace.kubectl(*hold, '{"metadata": {"finalizers": ["rayshift.test/keep"]}}')
    try:
        release.uninstall()
        state = wait_for(
            lambda: namespace.get("pod", name)["status"]["containerStatuses"][0]["state"].get("terminated"),
            "the head to end",
        )
    finally:
        namespace.kubectl(*hold, '{"metadata": {"finalizers": null}}')
    assert state["message"] == "the head is stopping, which ends 1 Ray job: nightly"
    events = [each for each in namespace.get("events") if each["involvedObject"]["name"] == name]
    print(*(f"{each['reason']} x{each.get('count')}: {each['message']}" for each in events), sep="\n")
    if sum(each.get("count") or 1 for each in events if each["reason"] != "ProbeWarning") >= KUBELETS_BURST:
        pytest.skip("the head started so slowly that its failed probes used up the kubelet's Events for it")
    assert any(state["message"] in each["message"] for each in events if each["type"] == "Warning")
