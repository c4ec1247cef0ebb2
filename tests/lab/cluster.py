"""The cluster that tests and the demo run on: a new lab, a running one, or one that the user names."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from tests.lab import extra_images, images, tools
from tests.lab.namespace import Namespace
from tests.lab.node import WHEELS_PORT, Node
from tests.lab.process import Argument, Command, CommandError, LabError, Result, run


class Cluster:
    """Runs commands against one cluster, as its administrator."""

    def __init__(self, kubeconfig: Path, node: Node | None = None) -> None:
        self.node = node
        self.is_lab = node is not None
        self.images = images.LAB if node else images.PUBLIC
        self.environment = tools.environment() | {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(kubeconfig.parent / "kubectl-cache"),
            "PATH": tools.search_path("kubectl", "helm3"),
        }
        if node:  # No proxy can be reached from inside the lab.
            self.environment |= {"NO_PROXY": "*", "no_proxy": "*"}

    @property
    def base_values(self) -> dict[str, Any]:
        """The chart values that fit this cluster."""
        hooks: dict[str, Any] = {"image": self.images.hooks.values}
        if self.node:
            pip = {
                "PIP_NO_INDEX": "1",
                "PIP_FIND_LINKS": f"http://{self.node.host}:{WHEELS_PORT}/",
                "PIP_TRUSTED_HOST": self.node.host,
            }
            hooks["env"] = [{"name": name, "value": value} for name, value in pip.items()]
        return {"image": self.images.ray.values, "hooks": hooks}

    @cached_property
    def gpus(self) -> int:
        nodes = json.loads(self.kubectl("get", "nodes", "--output=json"))["items"]
        return sum(int(node["status"]["allocatable"].get("nvidia.com/gpu", 0)) for node in nodes)

    def image(self, wanted: str | extra_images.Recipe) -> images.Image:
        """An extra image, by its recipe or its name in `extra_images.RECIPES`. The node has it on return."""
        recipe = extra_images.RECIPES[wanted] if isinstance(wanted, str) else wanted
        if self.node:
            return recipe.load(self.node)
        if recipe.public is None:
            raise LabError(f"Only the lab has the image {recipe.name}. Skip this test unless `cluster.is_lab`.")
        self.pull(recipe.public)
        return recipe.public

    def pull(self, image: images.Image) -> None:
        """A first pull of Ray can take longer than a rollout may."""
        print(f"Making sure that the cluster has {image}", flush=True)
        with self.namespace() as namespace:
            namespace.start_pod("pull", ["sleep", "600"], image=image, timeout=1200)

    def command(self, *argv: Argument) -> list[Argument]:
        """`argv`, prefixed so that it can reach the cluster."""
        return [*(self.node.enter() if self.node else ()), *argv]

    def start(self, *argv: Argument, stdin: str = "", env: Mapping[str, str] | None = None) -> Command:
        return Command(self.command(*argv), {**self.environment, **(env or {})}, stdin)

    def run(self, *argv: Argument, stdin: str = "", env: Mapping[str, str] | None = None, check: bool = True) -> Result:
        return self.start(*argv, stdin=stdin, env=env).wait(check=check)

    def popen(self, *argv: Argument, **options: Any) -> "subprocess.Popen[str]":
        return subprocess.Popen(self.command(*argv), env=self.environment, text=True, **options)

    def kubectl(self, *args: str, stdin: str = "", check: bool = True) -> str:
        """Run kubectl and return its stdout."""
        return self.run("kubectl", *args, stdin=stdin, check=check).stdout

    def namespace(self) -> Namespace:
        """A new namespace. As a context manager it deletes itself."""
        return Namespace.create(self)


@contextmanager
def connect() -> Iterator[Cluster]:
    """The cluster that the environment asks for. A lab that this starts is stopped at the end."""
    if context := os.environ.get("RAYSHIFT_CONTEXT"):
        with tempfile.TemporaryDirectory(prefix="rayshift-") as folder:
            yield _named(context, Path(folder, "kubeconfig"))
    elif folder := os.environ.get("RAYSHIFT_LAB", ""):
        node = Node.at(folder)
        yield Cluster(node.kubeconfig, node)
    else:
        node = Node.start()
        try:
            yield Cluster(node.kubeconfig, node)
        finally:
            node.stop()


def _named(context: str, kubeconfig: Path) -> Cluster:
    """Work on a private copy of one context, so that the user's current context neither matters nor changes."""
    kubeconfig.touch(mode=0o600)
    cluster = Cluster(kubeconfig)
    try:
        kubeconfig.write_text(
            run(tools.path("kubectl"), "config", "view", "--minify", "--flatten", "--context", context)
        )
        cluster.kubectl("get", "--raw=/version", "--request-timeout=15s")
    except CommandError as error:
        raise LabError(
            f"RAYSHIFT_CONTEXT={context} cannot be used: {error.result.output.strip()}\n"
            "`kubectl config get-contexts` lists the names."
        ) from None
    cluster.pull(cluster.images.python)
    cluster.pull(cluster.images.ray)
    return cluster
