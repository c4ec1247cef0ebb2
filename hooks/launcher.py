"""The `__main__.py` of hooks.pyz. It makes the packed sources importable, and starts the hook.

A zip file compresses each member alone. The sources as one bzip2 stream take 45% less, but Python cannot import from
that by itself. They stay in memory, so a hook needs no writable folder to start.
"""

import sys
import zipfile
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

SOURCES = "sources"
# The stream holds a file's name, its content, the next file's name, and so on. Python source cannot contain this byte.
SEPARATOR = b"\0"
# As in rayshift_hooks.errors, which cannot be imported yet.
VERDICT_EXIT_CODE = 3


class PackedSources(SourceLoader):
    """Imports from the stream. A module's file is named as in a plain zip file, and tracebacks show its lines."""

    def __init__(self, archive: str) -> None:
        with zipfile.ZipFile(archive) as opened:
            parts = opened.read(SOURCES).split(SEPARATOR)
        self._archive = archive
        self._files = {f"{archive}/{name.decode()}": data for name, data in zip(parts[::2], parts[1::2], strict=True)}

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self.get_filename(fullname)
        return spec_from_file_location(fullname, file, loader=self) if file in self._files else None

    def get_filename(self, fullname: str) -> str:
        stem = f"{self._archive}/{fullname.replace('.', '/')}"
        return f"{stem}.py" if f"{stem}.py" in self._files else f"{stem}/__init__.py"

    def get_data(self, path: str) -> bytes:
        if path not in self._files:
            raise FileNotFoundError(path)
        return self._files[path]


def main() -> None:
    try:
        sources = PackedSources(sys.argv[0])
    except RuntimeError as error:
        print(f"error: the Python in hooks.image cannot unpack the hooks ({error}). Use an image whose Python has bz2.")
        sys.exit(VERDICT_EXIT_CODE)
    sys.meta_path.insert(0, sources)
    from rayshift_hooks.entry import bootstrap

    bootstrap.main(sources.get_data(f"{sys.argv[0]}/requirements.txt").decode())


if __name__ == "__main__":
    main()
