"""The demo's way through kind, as far as it goes with no container engine: the real kind, and a lab as its node."""

import sys

import pytest
import yaml

from tests.lab import cache, tools
from tests.lab.cluster import Cluster, uses_lab
from tests.lab.containers import kind
from tests.lab.containers.fake_engine import FakeEngine
from tests.lab.contents import images
from tests.lab.contents.extra_images import Recipe
from tests.lab.contents.images import Image
from tests.lab.machine.node import Node
from tests.lab.process import LabError

pytestmark = [pytest.mark.matrix, pytest.mark.skipif(not uses_lab(), reason="needs a lab, to play the node")]


@pytest.fixture(scope="module")
def cluster():
    """A lab of its own, since the test replaces one of its images."""
    node = Node.start()
    yield Cluster(node.kubeconfig, node)
    node.stop()


def give_python_an_index(cluster, folder):
    """On kind the hooks run on the public Python image, and install their packages with no setting of ours."""
    settings = (f"{each['name'][4:].lower()} = {each['value']}" for each in cluster.base_values["hooks"]["env"])
    (folder / "pip.conf").write_text("\n".join(["[global]", *settings]))
    files = {"/etc/pip.conf": folder / "pip.conf"}
    image = cluster.image(Recipe("python-with-index", files=files, config={"Env": [images.PATH]}))
    cluster.node.ctr("images", "tag", "--force", str(image), f"docker.io/library/{images.PUBLIC.python}")


def test_the_demo_creates_a_cluster_fails_no_request_and_deletes_it(cluster, tmp_path):
    give_python_an_index(cluster, tmp_path)
    tools.path("kind")  # Nothing can be downloaded from inside the lab.
    docker = FakeEngine(tmp_path, "docker")
    kubeconfig = yaml.safe_load(cluster.node.kubeconfig.read_text())
    docker.serve(yaml.safe_dump(kubeconfig), cluster.node.host, 6443)
    env = {
        "PATH": f"{tmp_path}:{cluster.environment['PATH']}",
        "PYTHONPATH": str(cache.ROOT),
        "KUBECONFIG": str(tmp_path / "users"),
        "RAYSHIFT_KIND": "docker",
        "RAYSHIFT_LAB": "",
    }
    result = cluster.run(sys.executable, "-m", "tests.lab.demo", env=env)
    print(result.output)
    assert "installed the hook's packages" in result.stdout
    assert result.stdout.split()[-2:] == ["failed", "0"]
    (started,) = docker.calls("run")
    assert docker.containers == []
    assert not (kind.CLUSTERS / "docker" / started[2].removesuffix("-control-plane")).exists()
    assert not (tmp_path / "users").exists()


def test_a_first_pull_that_cannot_succeed_ends_with_the_cause(cluster):
    with pytest.raises(LabError, match=r"cannot pull rayproject/ray:absent: .*no such host"):
        cluster.pull(Image("rayproject/ray", "absent"))
