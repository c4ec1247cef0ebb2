"""As on OpenShift: restricted Pod Security, a user ID that no image knows, and a read-only root."""

import base64
import json

import pytest
import yaml

from tests.e2e import shop
from tests.e2e.exposure import exposed
from tests.lab import cache
from tests.lab.process import CommandError
from tests.lab.release import Release

pytestmark = pytest.mark.matrix
ADVICE = yaml.safe_load((cache.ROOT / "examples/openshift/values.yaml").read_text())
# What restricted-v2 fills in. It leaves runAsGroup alone.
ANY_USER = {"podSecurityContext": {"runAsUser": 1000680000, "fsGroup": 1000680000}}
ASSIGNED = {"common": ANY_USER, "hooks": ANY_USER}
READ_ONLY = {"common": {"securityContext": {"readOnlyRootFilesystem": True}}}
RUN_A_TASK = "import sys, ray; ray.init(sys.argv[1]); print(ray.get(ray.remote(num_cpus=0)(lambda: 6 * 7).remote()))"


@pytest.fixture(scope="module")
def release(cluster, module_namespace):
    release = Release(module_namespace)
    bare_python = {"hooks": {"image": cluster.images.python.values}}
    release.install(shop.on_workers("v1", 1, ADVICE, ASSIGNED, READ_ONLY, bare_python))
    return release


def tokens(release):
    data = release.namespace.get("secret", shop.live(release))["data"]
    return {key: base64.b64decode(data[key]).decode() for key in ("auth_token", "agent_token")}


def test_it_serves_with_any_user_a_read_only_root_and_no_wget_or_curl(release):
    assert release.http().json()["version"] == "v1"
    release.test()
    for pod in release.pods():
        said = release.namespace.exec(pod, "sh", "-c", "id -u; touch /tmp/file 2>&1; ls /var/run/secrets 2>&1; true")
        assert said.startswith("1000680000\n")
        assert "Read-only file system" in said
        assert "kubernetes.io" not in said, "a Ray pod needs no ServiceAccount token"


def test_helm_tests_pod_gets_its_owners_though_the_hooks_may_delete_no_other_pod(release):
    namespace = release.namespace
    release.test()
    owners = namespace.get("pod", f"{release.fullname}-test")["metadata"]["ownerReferences"]
    assert [each["name"] for each in owners] == [f"{release.fullname}-anchor", f"{release.fullname}-settings"]
    hooks, pod = f"--as=system:serviceaccount:{namespace.name}:{release.fullname}-hooks", shop.names(release.pods())[0]
    disown = '--patch={"metadata":{"ownerReferences":null}}'
    with pytest.raises(CommandError, match="cannot set an ownerRef on a resource you can't delete"):
        namespace.kubectl("patch", "pod", pod, hooks, "--type=merge", "--dry-run=server", disown)


def test_an_assigned_user_outside_the_images_group_cannot_reach_python(namespace):
    no_group = {"common": {"podSecurityContext": {"runAsGroup": None}}}
    result = Release(namespace).install(shop.values("v1", ADVICE, no_group, ASSIGNED), check=False)
    assert result.code != 0
    assert '"python3": executable file not found' in shop.said(result)


@pytest.mark.parametrize("token", [None, "wrong"])
def test_the_dashboard_and_the_agent_refuse_a_caller_without_the_token(release, token):
    namespace, headers = release.namespace, {"Authorization": f"Bearer {token}"} if token else {}
    dashboard = f"http://{release.fullname}-head:8265"
    job = json.dumps({"entrypoint": "true"})
    assert namespace.http(f"{dashboard}/api/jobs/", method="POST", headers=headers, body=job).status in (401, 403)
    assert namespace.http(f"{dashboard}/api/serve/applications/", method="DELETE", headers=headers).status in (401, 403)
    for pod in release.pods():
        agent = f"http://{pod['status']['podIP']}:8266"
        for method, path in [("PUT", "/orders"), ("PUT", "/roster"), ("GET", "/ray/api/jobs/"), ("POST", "/serve/")]:
            assert namespace.http(agent + path, method=method, headers=headers, body='{"shed": true}').status == 401
    assert "connection" not in release.http().headers


def test_the_client_port_runs_a_task_only_with_the_token(cluster, release):
    namespace = release.namespace
    namespace.start_pod("client", ["sleep", "600"], image=cluster.images.ray, memory="1Gi")

    def connect(*env):
        command = ("env", *env, "python3", "-c", RUN_A_TASK, f"ray://{release.fullname}-head:10001")
        return cluster.run("kubectl", "--namespace", namespace.name, "exec", "client", "--", *command, check=False)

    refused = connect("RAY_AUTH_MODE=disabled")
    assert refused.code != 0
    assert "authenticat" in refused.output.lower()
    assert connect("RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN={tokens(release)['auth_token']}").stdout.strip() == "42"


def test_no_token_shows_in_a_log_an_event_a_configmap_or_a_command_line(release):
    assert {key: exposed(release, token) for key, token in tokens(release).items()} == {
        "auth_token": [],
        "agent_token": [],
    }
    assert "objects" in exposed(release, shop.live(release)), "the search itself should find what is there"
