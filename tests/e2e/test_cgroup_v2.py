"""The lab, and what reads a cgroup, on cgroup v2. They run in a virtual machine, whatever this machine has."""

import json
import platform

import pytest

from rayshift_hooks.analysis import diagnosis
from rayshift_hooks.model.observation import Observation
from tests.lab.machine import node, vm

pytestmark = pytest.mark.matrix
GUEST = "python3 -m tests.e2e.cgroup_v2_guest"
SCRIPTS = {
    "systemd": f"{GUEST} systemd",
    # As `docker run --privileged` gives: a cgroup that holds processes, seen as the root. It has no PID namespace,
    # as `unshare --fork` would leave a process in that cgroup which nothing inside can move.
    "container": f"""
        systemd-run --quiet --scope --property Delegate=yes unshare --cgroup --mount \\
          bash -ec 'umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup; {GUEST} container; exit'
    """,
}


class Seen(dict):
    def __init__(self, place):
        if missing := node.missing_requirements():
            pytest.skip(f"needs {', '.join(missing)}")
        if platform.freedesktop_os_release()["ID"] != "debian":
            pytest.skip("needs Debian's apt sources, for its kernel")
        output, self.console = vm.run_script(SCRIPTS[place], timeout=1800)
        print(self.console)
        for line in output.splitlines():
            self.update(json.loads(line))

    def __missing__(self, name):
        pytest.fail(f"The guest stopped before it reported {name}:\n{self.console}")


class InAnyPlace:
    @pytest.fixture(scope="class")
    @classmethod
    def seen(cls):
        return Seen(cls.place)

    def test_a_pod_has_its_limits(self, seen):
        assert seen["limits"].splitlines() == [str(64 * 2**20), "90000 100000"]

    def test_a_pod_reaches_a_service_by_name_though_br_netfilter_was_not_loaded(self, seen):
        assert not seen["br_netfilter"]
        assert seen["service"] == "connected\n"

    def test_a_container_that_the_kernel_kills_whole_gets_advice_on_memory(self, seen):
        """containerd may miss the kernel's event, and then reports a plain error."""
        for pod in seen["pods_out_of_memory"]:
            (status,) = pod["status"]["containerStatuses"]
            pod["status"]["phase"] = "Running"  # These pods end with their container, but a Ray pod restarts it.
            if status["state"]["terminated"]["reason"] != "OOMKilled":
                status["restartCount"] = 1  # A plain error counts the second time.
            (finding,) = diagnosis.pod_findings(Observation([pod], []), {}, 0, 0)
            assert "head.resources.limits.memory" in finding.advice

    def test_kill_pod_ends_its_processes(self, seen):
        assert seen["killed"] == 137

    def test_stop_leaves_no_cgroup_and_the_resolver_as_it_was(self, seen):
        assert seen["left"] == []
        assert seen["resolv_conf"].startswith("/run/systemd/resolve/")
        assert seen["same_resolver"]


class TestUnderSystemd(InAnyPlace):
    place = "systemd"

    def test_the_node_starts_with_hugetlb(self, seen):
        assert "hugetlb" in seen["controllers"]
        assert seen["started"]

    @pytest.mark.parametrize("pod", ["single", "privileged"])
    def test_the_agent_counts_a_kill_in_its_own_container_only(self, seen, pod):
        assert seen[f"oom_kills_{pod}"] == [0, 1]


class TestInAContainer(InAnyPlace):
    place = "container"

    def test_the_node_starts_without_hugetlb(self, seen):
        assert "hugetlb" not in seen["controllers"]
        assert seen["started"]
