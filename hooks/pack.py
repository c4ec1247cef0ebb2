"""Packs the hooks and the node agent into the chart's two zip applications. `--check` fails when they are stale."""

import argparse
import io
import sys
import zipfile
from pathlib import Path

HOOKS = Path(__file__).resolve().parent
FILES = HOOKS.parent / "charts/rayshift/files"
# Tools that apply client-side keep a second copy of an object in an annotation of at most 256 KiB.
LARGEST = 180_000
# The agent's modules that the hooks import too.
SHARED = ("__init__", "contract", "versions")


def sources(*patterns: str) -> dict[str, bytes]:
    paths = [path for pattern in patterns for path in HOOKS.glob(pattern)]
    return {path.relative_to(HOOKS).as_posix(): path.read_bytes().replace(b"\r\n", b"\n") for path in paths}


def applications() -> dict[str, dict[str, bytes]]:
    hooks = sources("rayshift_hooks/**/*.py", *(f"rayshift_node/{name}.py" for name in SHARED))
    return {
        "hooks.pyz": {
            **hooks,
            **sources("requirements.txt"),
            "__main__.py": b"from rayshift_hooks.bootstrap import main\n\nmain()\n",
        },
        "node.pyz": {
            **sources("rayshift_node/*.py"),
            "__main__.py": b"from rayshift_node.bootstrap import main\n\nmain()\n",
        },
    }


def pack(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED, compresslevel=9)
    return buffer.getvalue()


def unpack(path: Path) -> dict[str, bytes]:
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for name, files in applications().items():
        path = FILES / name
        # Content decides, not bytes: another zlib would rewrite node.pyz, and so restart every user's Ray pods.
        if unpack(path) == files:
            continue
        if check:
            sys.exit(f"{path.relative_to(HOOKS.parent)} is stale. Run `make chart`.")
        packed = pack(files)
        if len(packed) > LARGEST:
            sys.exit(f"{name} would be {len(packed)} bytes, and must stay under {LARGEST}.")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(packed)


if __name__ == "__main__":
    main()
