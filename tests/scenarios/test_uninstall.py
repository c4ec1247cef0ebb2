"""The hook before `helm uninstall` removes every generation's keys from Redis, and never fails."""

import contextlib
from types import SimpleNamespace

import pytest

from rayshift_hooks.conventions import GENERATION, GROUP, HEAD, STORAGE_KEY, label_of
from rayshift_hooks.generation import gcs_storage
from rayshift_hooks.kube.release import texts
from tests.simulation.calls import api_error


class Redis:
    """Every head that runs writes its key, whenever anyone looks."""

    def __init__(self, sim):
        self.sim, self.is_away, self._keys = sim, False, set()

    @property
    def keys(self):
        for pod in self.sim.api.all("Pod", f"{GROUP}={HEAD},{GENERATION}"):
            if secret := self.sim.api.get("Secret", label_of(pod, GENERATION)):
                self._keys.add(f"RAY{texts(secret)[STORAGE_KEY]}@NODE")
        return self._keys

    def unlink(self, key):
        self._keys.discard(key)
        assert self.keys is not None

    @contextlib.contextmanager
    def connected(self, *_):
        if self.is_away:
            raise gcs_storage._Unreachable("cannot use Redis.")
        yield SimpleNamespace(
            ping=lambda: None,
            unlink=self.unlink,
            scan_iter=lambda match, count: [key for key in self.keys if key.startswith(match[:-1])],
        )


@pytest.fixture
def redis(empty, monkeypatch):
    server = Redis(empty)
    monkeypatch.setattr(gcs_storage, "_connected", server.connected)
    return server


def test_the_keys_of_live_and_of_a_standby_go_and_running_jobs_are_named(empty, redis):
    assert empty.helm.install(redis=True).ok
    assert empty.helm.upgrade(redis=True, image="v2", rollout={"keepPrevious": 600}).ok
    empty.ray.nodes.head(empty.live).jobs = ["SUCCEEDED", "RUNNING"]
    assert len(redis.keys) == 2
    hook = empty.helm.pre_delete()
    assert (hook.exit_codes, redis.keys) == ([0], set())
    assert f"the uninstall ends 1 Ray job (job-1) in {empty.live}" in hook.log
    assert any("1 Ray job (job-1)" in event["message"] for event in empty.api.all("Event"))


@pytest.mark.parametrize("strategy", ["blueGreen", "rolling", "recreate"])
@pytest.mark.parametrize("seconds", [0.5, 2, 4])
def test_a_running_cutover_fails_and_starts_no_head_again(empty, redis, strategy, seconds):
    assert empty.helm.install(redis=True).ok
    values = {"image": "crashing", "preflight": False, "rollout": {"strategy": strategy}}
    upgrade = empty.helm.upgrade(False, redis=True, **values)
    empty.run_for(seconds)
    assert redis.keys
    assert empty.helm.pre_delete().exit_codes == [0]
    empty.run_for(60)  # Helm may be waiting for the hooks of other aliases
    assert (upgrade.ok, redis.keys, empty.api.all("Pod", GENERATION)) == (False, set(), [])


def test_a_failed_install_that_was_kept_loses_its_keys(empty, redis):
    assert not empty.helm.install(redis=True, image="crashing", rollout={"keepFailed": 600}).ok
    assert redis.keys
    assert (empty.helm.pre_delete().exit_codes, redis.keys) == ([0], set())


def test_a_redis_that_is_away_is_a_warning_that_names_the_keys(empty, redis):
    assert empty.helm.install(redis=True).ok
    (key,), redis.is_away = redis.keys, True
    hook = empty.helm.pre_delete()
    assert hook.exit_codes == [0]
    assert f"Delete the keys that match *{key[3:-5]}* by hand" in hook.log
    assert "removed" not in hook.log


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret", "Deployment", "Pod", "Lease"])
def test_a_missing_right_is_a_warning(empty, redis, kind):
    assert empty.helm.install(redis=True).ok
    empty.inject(api_error(403), command="uninstall", kind=kind)
    hook = empty.helm.pre_delete()
    assert (hook.exit_codes, "injected 403" in hook.log, "keys that match" in hook.log) == ([0], True, True)
