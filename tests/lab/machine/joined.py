"""Adds nodes to a lab, which `tests/e2e/test_nodes.py` drains, kills, cuts off and slows down.

Each is a kubelet, containerd and kube-proxy in namespaces of its own, with one link to the lab's node. That node keeps
the control plane and routes between the others. The controllers have Kubernetes' default timings. IPv4 only.
"""

import contextlib
import json
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass

from tests.lab.cluster import Cluster
from tests.lab.machine import debian
from tests.lab.machine.node import NODE_IP, Node
from tests.lab.process import LabError, run, wait_for

# On the joined nodes, and not on the lab's own.
LABEL = "rayshift-lab/joined"
# A bridge with no ports, in node.sh. With a node's link down its packets vanish there, as in a cloud. A blackhole
# route would be kinder: it drops a packet before conntrack keeps it, so the next try could pick another endpoint.
_VOID = "void"


@dataclass(frozen=True)
class _Machine(Node):
    """A joined node's processes. Its folder and its cgroup are inside the lab's, so they are removed with the lab."""

    @property
    def cgroup(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"


class JoinedNode:
    """One added node, with a method for each fault that a test can give it."""

    def __init__(self, cluster: Cluster, number: int) -> None:
        if cluster.node is None:
            raise LabError("Only the lab can be given more nodes. Skip this test unless `cluster.is_lab`.")
        self.name = f"node{number}"
        self._cluster = cluster
        self._lab = cluster.node
        self._machine = _Machine(self._lab.folder / self.name)
        self._pods = f"10.244.{number}.0/24"
        self._gateway, self._address = f"10.250.{number}.1", f"10.250.{number}.2"

    def join(self) -> None:
        folder = self._machine.folder
        (folder / "logs").mkdir(parents=True)
        settings = {
            "LAB": str(self._lab.folder),
            "LAB_IP": NODE_IP,
            "KUBECONFIG": str(self._lab.kubeconfig),
            "NODE_NAME": self.name,
            "NODE_IP": self._address,
            "GATEWAY": self._gateway,
            "POD_RANGES": self._pods,
            "LABEL": LABEL,
        }
        process = self._machine.launch("joined.sh", settings)
        wait_for((folder / "unplugged").exists, f"the namespaces of {self.name}", interval=0.1)
        self._ip("link", "add", self.name, "type", "veth", "peer", "name", "eth0", "netns", str(process.pid))
        self._ip("addr", "add", f"{self._gateway}/30", "dev", self.name)
        self._ip("route", "replace", self._pods, "dev", _VOID, "metric", "100")
        self.reconnect()
        self._machine.await_ready(process)

    def leave(self) -> None:
        """Delete the Node, and its pods with it. A cloud does the same with a dead machine."""
        # The kernel would be slow to delete the link. After `die` it is gone, though processes may still be ending.
        if any(link["ifname"] == self.name for link in json.loads(self._ip("-json", "link", "show"))):
            self._ip("link", "delete", self.name)
        self._machine.stop()
        self._cluster.kubectl("delete", "node", self.name, "--ignore-not-found")
        own = f"--field-selector=spec.nodeName={self.name}"
        self._cluster.kubectl("delete", "pods", "--all-namespaces", own, "--force", "--grace-period=0")

    def drain(self, timeout: float = 300) -> None:
        flags = ("--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeout:g}s")
        self._cluster.kubectl("drain", self.name, *flags)

    def cordon(self, closed: bool = True) -> None:
        self._cluster.kubectl("cordon" if closed else "uncordon", self.name)

    def die(self) -> None:
        """Kill the node as a power cut would, so that no process closes its connections."""
        self._ip("link", "delete", self.name)
        if (pid := self._machine.pid) is not None:
            os.kill(pid, signal.SIGKILL)

    def cut_off(self) -> None:
        self._ip("link", "set", self.name, "down")

    def reconnect(self) -> None:
        self._ip("link", "set", self.name, "up")
        self._ip("route", "replace", self._pods, "via", self._address)

    def lag(self, seconds: float) -> None:
        """Delay every later update to this node's kube-proxy."""
        draft = self._machine.folder / "lag.new"
        draft.write_text(str(seconds))
        draft.replace(self._machine.folder / "lag")

    @property
    def is_ready(self) -> bool:
        """Whether Kubernetes reports the node as ready."""
        conditions = json.loads(self._cluster.kubectl("get", "node", self.name, "--output=json"))["status"][
            "conditions"
        ]
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    def _ip(self, *args: str) -> str:
        return run(*self._lab.enter(), debian.programs() / "ip", *args)


@contextlib.contextmanager
def joined(cluster: Cluster, count: int = 3) -> Iterator[dict[str, JoinedNode]]:
    """Add nodes until the block ends, and yield them by name."""
    nodes = [JoinedNode(cluster, number + 1) for number in range(count)]
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(node.leave)
            node.join()
        yield {node.name: node for node in nodes}
