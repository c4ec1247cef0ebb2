"""The `rayshift` command on one head-only release, as `admin` of its namespace. The tests run in order."""

import json
import os
import subprocess
import sys

import pytest

from rayshift_hooks.conventions import counter_of
from tests.e2e import shop
from tests.lab import cache, tools
from tests.lab.process import wait_for
from tests.lab.release import CHART, Release, merge

pytestmark = pytest.mark.matrix
FETCH = """
import sys, urllib.request
request = urllib.request.Request(sys.argv[1] + "/api/v0/nodes", headers={"Authorization": "Bearer " + sys.argv[2]})
print(urllib.request.urlopen(request, timeout=20).read().decode())
"""


class Laptop:
    """Its kubeconfig has two contexts with the namespace: `admin`, which is current, and `nobody`."""

    def __init__(self, namespace, folder):
        self.namespace, self.cluster, self.release = namespace, namespace.cluster, Release(namespace)
        config = json.loads(self.cluster.kubectl("config", "view", "--minify", "--flatten", "--output=json"))
        place = {"cluster": config["clusters"][0]["name"], "namespace": namespace.name}
        config |= {"users": [], "contexts": [], "current-context": "admin"}
        for name in ("admin", "nobody"):
            namespace.kubectl("create", "serviceaccount", name)
            config["users"].append(
                {"name": name, "user": {"token": namespace.kubectl("create", "token", name).strip()}}
            )
            config["contexts"].append({"name": name, "context": {**place, "user": name}})
        namespace.kubectl(
            "create", "rolebinding", "me", "--clusterrole=admin", f"--serviceaccount={namespace.name}:admin"
        )
        (folder / "kubeconfig").write_text(json.dumps(config))
        paths = os.pathsep.join(str(cache.ROOT / each) for each in ("client", "hooks", "postrender"))
        self.program = [
            "env",
            f"KUBECONFIG={folder}/kubeconfig",
            f"PYTHONPATH={paths}",
            sys.executable,
            "-m",
            "rayshift",
        ]

    def run(self, command, *flags, stdin="", check=True):
        result = self.cluster.run(*self.program, command, "shop", *flags, stdin=stdin, check=check)
        print(f"$ rayshift {command} shop {' '.join(map(str, flags))}  # {result.seconds:.1f}s\n{result.output}")
        return result

    def plan(self, values, *flags):
        """The plan line."""
        given = json.dumps(merge(self.cluster.base_values, values))
        return (
            self.run("plan", CHART, "-f", "-", *flags, stdin=given).stdout.splitlines()[0].removeprefix("plan").strip()
        )

    def versions(self):
        found = self.namespace.get("configmaps,secrets,deployments")
        return {each["metadata"]["uid"]: each["metadata"].get("generation", each.get("data")) for each in found}


@pytest.fixture(scope="module")
def laptop(module_namespace, tmp_path_factory):
    return Laptop(module_namespace, tmp_path_factory.mktemp("laptop"))


def values(version, **options):
    """With a Secret and a quantity that the API server rewrites."""
    extra = {"extraObjects": [shop.secret("keys", KEY="abcdefgh")], "hooks": {"preflight": {"enabled": False}}}
    pod = {"envFrom": [{"secretRef": {"name": "keys"}}], "resources": {"requests": {"cpu": "0.02"}}}
    return shop.values(version, extra, {"common": pod}, **options)


def test_plan_agrees_with_an_install_and_makes_nothing(laptop):
    assert "no rayshift release named shop" in laptop.run("status", check=False).output
    before = laptop.versions()
    plan = laptop.plan(values("v1"))
    assert laptop.versions() == before
    assert plan.startswith("new generation (nothing is live)")
    assert f"plan    {plan}\n" in laptop.release.install(values("v1")).output


def test_plan_agrees_with_no_change_and_with_a_change_in_place(laptop):
    flags = ("--reuse-values", "--json", f"--helm={tools.path('helm4')}")
    assert json.loads(laptop.run("plan", *flags).stdout)["action"] == "no change"
    manifest = laptop.release.start("get", "manifest", "shop").wait().stdout
    assert laptop.run("plan", "--manifest=-", stdin=manifest).stdout.split()[:3] == ["plan", "no", "change"]
    assert "plan    no change\n" in laptop.release.upgrade(values("v1")).output

    changed, before = values("v1", max_ongoing_requests=7), laptop.versions()
    assert laptop.plan(changed) == "in place (serve.config)"
    assert laptop.versions() == before
    assert "plan    in place (serve.config)\n" in laptop.release.upgrade(changed).output


def test_a_new_generation_is_planned_followed_and_forwarded(laptop):
    def nodes(told):
        return laptop.cluster.run(sys.executable, "-c", FETCH, told["url"], told["token"]).stdout

    def head_address():
        return shop.live_pods(laptop.release)[0]["status"]["podIP"]

    with laptop.cluster.popen(*laptop.program, "dashboard", "shop", "--port=0", stdout=subprocess.PIPE) as text:
        print(first_line := text.stdout.readline())
        text.terminate()
    assert "at http://127.0.0.1:" in first_line
    plan = laptop.plan(values("v2"))
    assert plan.startswith("new generation (head env)")
    command = ["timeout", "150", *laptop.program, "dashboard", "shop", "--port=0", "--json"]
    with laptop.cluster.popen(*command, stdout=subprocess.PIPE) as dashboard:
        try:
            first = json.loads(dashboard.stdout.readline())
            assert head_address() in nodes(first)
            upgrade = laptop.release.start_upgrade(values("v2"))
            wait_for(lambda: len(laptop.release.state()["generations"]) == 2, "the candidate")
            assert "candidate" in laptop.run("status").stdout
            log = laptop.run("logs").stdout
            upgrade.wait()
            assert f"plan    {plan}\n" in log
            assert "s switch " in log
            second = json.loads(dashboard.stdout.readline())
            assert second["url"] == first["url"]
            assert head_address() in nodes(second)
        finally:
            dashboard.terminate()


def test_plan_sees_a_post_renderer_and_a_moving_tag(laptop):
    renderer = ("--post-renderer=sed", "--post-renderer-args=s/abcdefgh/hgfedcba/")
    assert laptop.plan(values("v2"), *renderer).startswith("new generation (Secret keys)")
    flags = ("--reuse-values", "--set=image.tag=latest", "--set=hooks.preflight.enabled=true")
    assert "can change under its name" in laptop.run("plan", *flags).stdout


def test_a_refusal_is_foreseen_kept_and_not_rolled_out_by_a_repair(laptop):
    small, live = "--set=head.resources.limits.memory=512Mi", shop.live(laptop.release)
    refused = laptop.run("plan", "--reuse-values", small, check=False)
    assert (refused.code, "too little memory" in refused.stdout) == (1, True)
    assert laptop.release.upgrade(values("v2"), small, check=False).code
    assert "too little memory" in laptop.run("logs", "--failed").stdout
    assert "did not go live" in laptop.run("status", check=False).stdout
    laptop.run("repair")
    assert max(laptop.release.state()["generations"], key=counter_of) == shop.live(laptop.release) == live
    laptop.release.rollback()


def test_status_finds_what_repair_mends(laptop):
    release, namespace = laptop.release, laptop.namespace
    assert "shop RUNNING 1/1" in laptop.run("status").stdout
    revisions = len(release.history())
    namespace.kubectl("delete", "jobs", "--selector=rayshift/job=cutover")  # as after a day
    namespace.kubectl("patch", "service", f"{release.fullname}-serve", "--patch", '{"spec": {"selector": null}}')
    broken = laptop.run("status", check=False)
    assert (broken.code, "does not select the live generation" in broken.stdout) == (1, True)

    assert f"restored the selector of the Service {release.fullname}-serve" in laptop.run("repair").stdout
    assert json.loads(laptop.run("status", "--json").stdout)["problems"] == []
    assert len(release.history()) == revisions


def test_a_user_with_no_role_is_told_which_to_ask_for(laptop):
    refused = laptop.run("status", "--context=nobody", check=False)
    assert (refused.code, "the `admin` role" in refused.output) == (1, True)
