"""`helm uninstall` of a release that uses Redis leaves no keys, and trouble does not block it."""

import shutil
import time

import pytest

from tests.e2e import shop
from tests.e2e.test_head_failure import WITH_REDIS, Redis
from tests.e2e.test_platform import INJECT
from tests.lab.process import wait_for
from tests.lab.release import CHART, Release

pytestmark = pytest.mark.matrix
FAILING_HOOK = """
apiVersion: v1
kind: ConfigMap
metadata: {name: Not-A-Name, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"}}
"""


def uninstall(release, before):
    began, said = time.time(), shop.said(release.uninstall())
    print(f"uninstalled in {time.time() - began:.0f} s\n{said}")
    wait_for(lambda: set(release.namespace.objects()) <= before, "the release's objects to go", 60, 1)
    return said


def test_the_keys_of_every_generation_go_during_a_cutover_and_running_jobs_are_named(namespace):
    redis, release = Redis(namespace), Release(namespace)
    before = set(namespace.objects())
    release.install(shop.values("a", WITH_REDIS))
    (head,) = shop.live_pods(release, "head")
    namespace.exec(head, "ray", "job", "submit", "--no-wait", "--submission-id=nightly", "--", "sleep", "600")
    upgrade = release.start_upgrade(shop.values("b", WITH_REDIS, ray_actor_options={"resources": {"absent": 1}}))
    wait_for(lambda: len(redis.namespaces()) == 2, "the candidate's keys", 90, 1)

    said = uninstall(release, before)
    assert "the uninstall ends 1 Ray job (nightly)" in said
    assert redis.namespaces() == set()
    assert upgrade.wait(check=False).code != 0


@pytest.mark.parametrize("cause", ["sidecar", "nothing applied"])
def test_a_failed_install_can_be_uninstalled(namespace, tmp_path, cause):
    chart = shutil.copytree(CHART, tmp_path / "rayshift")
    if cause == "sidecar":
        template = chart / "templates/hooks/_pod.tpl"
        template.write_text(template.read_text().replace("\n  {{- toJson $pod }}", INJECT))
    else:
        (chart / "templates/failing.yaml").write_text(FAILING_HOOK)
    release, before = Release(namespace, helm=4, chart=chart), set(namespace.objects())
    assert release.install(shop.values("a", WITH_REDIS), check=False).code != 0
    said = uninstall(release, before)
    assert ("redis-cli --scan --pattern" in said) == (cause == "nothing applied")
