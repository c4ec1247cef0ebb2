"""What `make package` builds, used from outside the checkout, with no cluster."""

import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from rayshift_postrender import Manifests
from tests.chart.rendering import CHART, ROOT
from tests.lab import tools
from tests.lab.packages import build_and_install

pytestmark = pytest.mark.matrix
KUBERAY_CHART = ROOT / "tests/inputs/kuberay-chart"
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return build_and_install(tmp_path_factory.mktemp("packages"))


@pytest.fixture(params=["wheel", "git"])
def source(request):
    return request.param


@pytest.fixture
def run(packages, source, tmp_path):
    def run(*argv, stdin=""):
        env = tools.environment() | packages.environment(source)
        done = subprocess.run(argv, input=stdin, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_command_tells_its_version_and_comes_without_ray(run, packages, source):
    assert run("rayshift", "--version") == f"rayshift {VERSION}\n"
    assert run("python", "-c", "import importlib.util as u, rayshift; print(u.find_spec('ray'))") == "None\n"
    plugin = Path(run("rayshift", "postrender", "--plugin-dir").strip())
    assert plugin.is_relative_to(packages.programs[source].parent.resolve())


def test_imported_values_render_with_the_chart_archive(run, packages):
    values = run("rayshift", "import", stdin=run("helm", "template", "shop", KUBERAY_CHART))
    manifests = Manifests.parse(run("helm", "template", "shop", packages.chart, "--values=-", stdin=values))
    assert manifests.select(kind="Service", name="shop-serve-svc").one()


@pytest.mark.parametrize(("helm", "renderer"), [("helm3", "rayshift-postrender"), ("helm4", "rayshift")])
def test_the_post_renderer_replaces_a_ray_service(run, helm, renderer):
    manifests = Manifests.parse(run(tools.path(helm), "template", "shop", KUBERAY_CHART, "--post-renderer", renderer))
    assert not manifests.select(kind="RayService")
    assert manifests.select(group="head").one()


def test_the_chart_archive_renders_what_the_folder_does(packages):
    command = [tools.path("helm4"), "template", "shop"]
    packed, folder = (subprocess.check_output([*command, chart]) for chart in (packages.chart, CHART))
    assert packed == folder


def test_the_plugin_archive_holds_only_the_plugin(packages):
    with tarfile.open(packages.plugin) as archive:
        assert sorted(each.name for each in archive if each.isfile()) == ["rayshift/plugin.yaml", "rayshift/run.sh"]
