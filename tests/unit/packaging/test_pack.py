import ast
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import launcher
import pack
from rayshift_hooks.errors import VERDICT_EXIT_CODE

BOOTSTRAP = "rayshift_hooks/entry/bootstrap.py"


@pytest.fixture
def files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A checkout of its own, so that the chart's files are not touched."""
    (tmp_path / "hooks/rayshift_node").mkdir(parents=True)
    (tmp_path / "hooks/rayshift_node/agent.py").write_bytes(b"a = 1\n")
    monkeypatch.setattr(pack, "HOOKS", tmp_path / "hooks")
    monkeypatch.setattr(pack, "FILES", tmp_path / "files")
    monkeypatch.setattr(sys, "argv", ["pack.py"])
    pack.main()
    return pack.FILES


def test_the_same_code_is_never_packed_anew_which_would_restart_every_pod(files: Path) -> None:
    content = pack.unpack(files / "node.pyz")
    with zipfile.ZipFile(files / "node.pyz", "w", zipfile.ZIP_STORED) as archive:
        for name, data in content.items():
            archive.writestr(name, data)
    before = (files / "node.pyz").read_bytes()
    (pack.HOOKS / "rayshift_node/agent.py").write_bytes(b"a = 1\r\n")
    pack.main()
    assert (files / "node.pyz").read_bytes() == before


def test_the_check_names_a_stale_file(files: Path) -> None:
    sys.argv.append("--check")
    pack.main()
    (pack.HOOKS / "rayshift_node/agent.py").write_text("a = 2\n")
    with pytest.raises(SystemExit, match=r"node\.pyz is stale"):
        pack.main()


def test_a_file_too_large_for_a_configmap_is_refused(files: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(pack, "LARGEST", 10)
    (files / "node.pyz").unlink()
    with pytest.raises(SystemExit, match="must stay under 10"):
        pack.main()


def start(tmp_path: Path, bootstrap: str, before: str = "pass") -> subprocess.CompletedProcess[str]:
    """Runs `python hooks.pyz a b` with no packages, and with this source added to the bootstrap module."""
    members = pack.applications()["hooks.pyz"]
    real = pack.sources(BOOTSTRAP)[BOOTSTRAP]
    members[launcher.SOURCES] = members[launcher.SOURCES].replace(real, real + bootstrap.encode())
    members["__main__.py"] = f"import sys; {before}\n".encode() + members["__main__.py"]
    (tmp_path / "hooks.pyz").write_bytes(pack.pack(members))
    command = [sys.executable, "-I", "-S", tmp_path / "hooks.pyz", "a", "b"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_packed_hooks_start_on_a_python_with_no_packages(tmp_path: Path) -> None:
    main = "def main(text):\n    import rayshift_node.contract\n    print(sys.argv[1:], 'kubernetes==' in text)\n"
    done = start(tmp_path, main)
    assert (done.stdout, done.stderr) == ("['a', 'b'] True\n", "")


def test_a_traceback_shows_the_file_the_line_and_its_text(tmp_path: Path) -> None:
    main = "def main(text):\n    import traceback\n    print(traceback.format_stack()[-1])\n"
    line = len((pack.HOOKS / BOOTSTRAP).read_text().splitlines()) + 3
    place, text = start(tmp_path, main).stdout.splitlines()[:2]
    assert place == f'  File "{tmp_path}/hooks.pyz/{BOOTSTRAP}", line {line}, in main'
    assert text.strip() == "print(traceback.format_stack()[-1])"


def test_a_python_without_bz2_is_a_verdict_that_names_the_fix(tmp_path: Path) -> None:
    done = start(tmp_path, "", before="sys.modules['_bz2'] = None")
    assert done.returncode == VERDICT_EXIT_CODE
    assert all(words in done.stdout for words in ("hooks.image", "bz2"))


def test_the_check_sees_a_change_inside_the_compressed_sources(files: Path) -> None:
    sys.argv.append("--check")
    (pack.HOOKS / "requirements.txt").write_text("redis")
    with pytest.raises(SystemExit, match=r"hooks\.pyz is stale"):
        pack.main()


def test_packing_drops_prose_and_changes_no_statement_or_line_number() -> None:
    def code(source: bytes) -> str:
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
                node.body = node.body[1:]
        return repr((ast.dump(tree), [getattr(node, "lineno", 0) for node in ast.walk(tree)]))

    packed = pack.sources("rayshift_*/**/*.py")
    assert b"Helm" not in packed["rayshift_hooks/model/state.py"]
    assert [name for name, text in packed.items() if code(text) != code((pack.HOOKS / name).read_bytes())] == []
