"""What `test_cgroup_v2.py` runs in its virtual machine. It prints what it sees, as one JSON object a line."""

import json
import os
import sys
import time
from pathlib import Path

from tests.lab import cache
from tests.lab.cluster import connect
from tests.lab.machine import cgroups
from tests.lab.process import run, wait_for

OOM_KILLS = "from rayshift_node.agent.system import oom_kills; print(oom_kills())"
STARTED = time.monotonic()


def report(**facts):
    print(json.dumps(facts), flush=True)
    print(f"{time.monotonic() - STARTED:.0f} s: {', '.join(facts)}", file=sys.stderr, flush=True)


def status(namespace, name):
    return namespace.get("pod", name)["status"].get("containerStatuses", [{}])[0]


def start(namespace, **privileged):
    """Pods with limits, labelled as the chart labels Ray's."""
    for name, is_privileged in privileged.items():
        container = {
            "name": "ray",
            "image": str(namespace.cluster.images.python),
            "command": ["sleep", "86400"],
            "resources": {"limits": {"memory": "64Mi", "cpu": "900m"}, "requests": {"cpu": "10m"}},
            "securityContext": {"privileged": is_privileged},
            "workingDir": "/hooks",
            "volumeMounts": [{"name": "hooks", "mountPath": "/hooks", "readOnly": True}],
        }
        metadata = {"name": name, "labels": {"rayshift/group": "head"}}
        volumes = [{"name": "hooks", "hostPath": {"path": str(cache.ROOT / "hooks")}}]
        spec = {"containers": [container], "volumes": volumes, "restartPolicy": "Never"}
        namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    wait_for(lambda: all(status(namespace, name).get("started") for name in privileged), "the pods", interval=3)


def ended(namespace, name):
    return wait_for(lambda: status(namespace, name)["state"].get("terminated"), f"{name} to end", interval=3)


def exhaust_memory(namespace, name):
    namespace.exec(name, "python3", "-c", "b'x' * 2**28", check=False)


def spare_other_processes(namespace, name):
    """As a kubelet does before Kubernetes 1.28, or with singleProcessOOMKill."""
    container = status(namespace, name)["containerID"].partition("://")[2]
    (setting,) = cgroups.ROOT.glob(f"rayshift-*/**/{container}/memory.oom.group")
    setting.write_text("0")


def oom_kills(namespace, name):
    return int(namespace.exec(name, "python3", "-c", OOM_KILLS))


def lose_whole_containers(namespace):
    names = ("first", "second", "third")
    start(namespace, **dict.fromkeys(names, False))
    for name in names:
        exhaust_memory(namespace, name)
        print(name, ended(namespace, name), file=sys.stderr, flush=True)
    report(pods_out_of_memory=[namespace.get("pod", name) for name in names])


def lose_single_processes(namespace):
    start(namespace, single=False, privileged=True)
    for name in ("single", "privileged"):
        before = oom_kills(namespace, name)
        spare_other_processes(namespace, name)
        exhaust_memory(namespace, name)
        report(**{f"oom_kills_{name}": [before, oom_kills(namespace, name)]})


def main(place):
    report(
        controllers=(cgroups.ROOT / "cgroup.controllers").read_text().split(),
        br_netfilter=Path("/proc/sys/net/bridge").exists(),
        resolv_conf=os.path.realpath("/etc/resolv.conf"),
    )
    resolver = Path("/etc/resolv.conf").read_text()
    with connect() as cluster:
        namespace = cluster.namespace()
        namespace.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce-")
        report(started=True)
        if place == "systemd":
            run("systemctl", "daemon-reload")
            lose_single_processes(namespace)
        lose_whole_containers(namespace)
        start(namespace, limited=False)
        report(limits=namespace.exec("limited", "cat", *(f"/sys/fs/cgroup/{each}.max" for each in ("memory", "cpu"))))
        lookup = "import socket; socket.create_connection(('kubernetes.default', 443)); print('connected')"
        report(service=namespace.exec("limited", "python3", "-c", lookup, check=False))
        cluster.node.kill_pod(namespace.get("pod", "limited")["metadata"]["uid"])
        report(killed=ended(namespace, "limited")["exitCode"])
        start(namespace, left=False)
    report(
        left=[str(each) for each in (*cgroups.ROOT.glob("rayshift-*"), *cache.CACHE.glob("labs/*"))],
        same_resolver=Path("/etc/resolv.conf").read_text() == resolver != "",
    )


if __name__ == "__main__":
    main(sys.argv[1])
