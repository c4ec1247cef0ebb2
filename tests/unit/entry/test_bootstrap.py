import hashlib
import io
import os
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from rayshift_hooks.entry import bootstrap
from rayshift_hooks.errors import VERDICT_EXIT_CODE
from tests.unit.loopback import Request, site

LOCK = "kubernetes==37.0.3 \\\n    --hash=sha256:00\n"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(bootstrap, "_PAUSES", [0] * len(bootstrap._PAUSES))


@pytest.mark.parametrize(
    ("kubernetes", "usable"), [("37.0.3", True), ("37.2.0", True), ("36.0.0", False), ("3.0.0", False), (None, False)]
)
def test_an_images_packages_are_used_only_if_the_client_is_of_the_same_major_version(
    kubernetes: str | None, usable: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    def version(name: str) -> str:
        if name == "kubernetes" and kubernetes is None:
            raise metadata.PackageNotFoundError(name)
        return kubernetes or "1"

    monkeypatch.setattr(metadata, "version", version)
    assert bootstrap.has_packages(LOCK) is usable


def fake_pip(monkeypatch: pytest.MonkeyPatch, folder: Path, code: int) -> list[str]:
    """Returns a list that receives pip's arguments."""
    arguments = []

    def run(command: list[str], **_: object) -> subprocess.CompletedProcess[str]:
        arguments.extend(command)
        return subprocess.CompletedProcess(command, code, "", "ERROR: no index\n")

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return arguments


def test_only_locked_wheels_are_installed_and_they_come_before_the_images(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    arguments = fake_pip(monkeypatch, tmp_path, 0)
    bootstrap.install(LOCK)
    assert {"--require-hashes", "--only-binary=:all:"} <= set(arguments)
    assert Path(sys.path[1]).is_relative_to(tmp_path)


def test_a_missing_index_is_a_verdict_that_names_the_fix(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    fake_pip(monkeypatch, tmp_path, 1)
    with pytest.raises(SystemExit) as stopped:
        bootstrap.install(LOCK)
    assert stopped.value.code == VERDICT_EXIT_CODE
    output = capsys.readouterr().out
    assert all(words in output for words in ("ERROR: no index", "PIP_INDEX_URL", "hooks.image"))


def tiny_wheel() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return packed.getvalue()


# pip retries 503 by itself. It gives up at once on a gateway's 504, and on a download that is cut.
@pytest.mark.parametrize(
    ("path", "answer"),
    [("/tiny/", (503, b"")), ("/tiny/", (504, b"")), (".whl", (200, b"cut short"))],
)
def test_an_index_that_fails_its_first_answers_is_waited_for(
    path: str, answer: tuple[int, bytes], monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    wheel, failures = tiny_wheel(), [answer] * 2

    def index(request: Request) -> tuple[int, bytes]:
        if request.path.endswith(path) and failures:
            return failures.pop()
        return 200, wheel if request.path.endswith(".whl") else b'<a href="/tiny-1-py3-none-any.whl">tiny</a>'

    for name in [name for name in os.environ if name.startswith("PIP_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    with site(index, "text/html") as served:
        monkeypatch.setenv("PIP_INDEX_URL", served.url)
        bootstrap.install(f"tiny==1 --hash=sha256:{hashlib.sha256(wheel).hexdigest()}\n")
    assert (failures, Path(sys.path[1], "tiny.py").exists()) == ([], True)
