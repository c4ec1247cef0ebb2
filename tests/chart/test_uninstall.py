"""The hook that removes a release's keys from Redis."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.chart.looking_up import chart_that_finds
from tests.chart.parent import parent_chart
from tests.chart.rendering import Helm, Manifests, Object, by_name

REDIS = {"gcsFaultTolerance": {"enabled": True, "redisAddress": "redis:6379"}}


def hooks(manifests: Manifests) -> list[Object]:
    events = {id(each): each["metadata"].get("annotations", {}).get("helm.sh/hook") for each in manifests.objects}
    return [each for each in manifests.objects if events[id(each)] == "pre-delete"]


@pytest.mark.parametrize("values", [{}, REDIS | {"hooks": {"mode": "job"}}])
def test_there_is_none_without_redis_or_in_job_mode(helm: Helm, values: Object) -> None:
    assert [name for _, name in helm.render(values).names() if "uninstall" in name] == []


def test_helm_deletes_it_whatever_its_end_and_it_ends_before_helms_timeout(helm: Helm) -> None:
    account, job = hooks(helm.render(REDIS))
    for each in (account, job):
        assert "hook-succeeded,hook-failed" in each["metadata"]["annotations"]["helm.sh/hook-delete-policy"]
    assert job["spec"]["template"]["spec"]["serviceAccountName"] == account["metadata"]["name"]
    assert job["spec"]["activeDeadlineSeconds"] < 300


def test_it_takes_the_users_account(helm: Helm) -> None:
    manifests = helm.render(REDIS | {"rbac": {"create": False, "serviceAccountName": "mine"}})
    (job,) = hooks(manifests)
    assert (job["spec"]["template"]["spec"]["serviceAccountName"], manifests.all("RoleBinding")) == ("mine", [])


def test_each_alias_with_redis_has_its_own_and_mounts_the_shared_code(helm: Helm, tmp_path: Path) -> None:
    manifests = helm.render({"images": REDIS, "speech": REDIS}, chart=parent_chart(tmp_path))
    jobs = by_name([each["metadata"] | each["spec"] for each in hooks(manifests) if each["kind"] == "Job"])
    assert jobs.keys() == {"demo-images-uninstall", "demo-speech-uninstall"}
    for job in jobs.values():
        code = by_name(job["template"]["spec"]["volumes"])["code"]["configMap"]["name"]
        assert "hooks.pyz" in manifests.get("ConfigMap", code)["binaryData"]


@pytest.mark.parametrize("key", ["storage_namespace", "agent_token"])
def test_an_upgrade_that_turns_redis_off_keeps_it_for_a_generation_that_has_keys(
    helm: Helm, tmp_path: Path, key: str
) -> None:
    state = {"data": {"state.json": json.dumps({"generations": {"one": {}}})}}
    chart = chart_that_finds(tmp_path, {"ConfigMap/demo-rayshift-state": state, "Secret/one": {"data": {key: "eA=="}}})
    assert bool(hooks(helm.render("", "--is-upgrade", chart=chart))) == (key == "storage_namespace")


@pytest.mark.parametrize("code", [None, "raise SystemExit(3)", "import time; time.sleep(60)", "pass"])
def test_its_command_exits_0_and_says_how_to_finish_by_hand(helm: Helm, tmp_path: Path, code: str | None) -> None:
    (container,) = hooks(helm.render(REDIS))[-1]["spec"]["template"]["spec"]["containers"]
    if code:
        (tmp_path / "hooks.pyz").write_text(code)
    script = container["command"][-1].replace("/rayshift/code", str(tmp_path))
    script = script.replace("timeout=150", "timeout=0.2") if code and "sleep" in code else script
    env = {"RAYSHIFT_KEYS": by_name(container["env"])["RAYSHIFT_KEYS"]["value"]}
    said = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True).stdout
    assert ("redis-cli --scan --pattern '*ml.demo-rayshift-??????-*'" in said) == (code != "pass")
