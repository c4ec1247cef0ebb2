"""Copies what replicas, actors and tasks print to the container's own output, where `kubectl logs` finds it.

Ray sends the output of each of its worker processes to files in the pod. `main.Agent` runs this in a thread, which
follows those files. Lines pass unchanged, so a log pipeline can still parse JSON and join a traceback.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path
from typing import BinaryIO

_POLL_SECONDS = 0.5
# From one file at one look. A line that is longer goes out in pieces.
_MOST_BYTES = 1 << 20
_FILE = re.compile(r"worker-.*\.(out|err)")
# Ray's notes to its own log monitor.
_MARKER = rb":(?:job_id|actor_name|task_name|task_attempt_start|task_attempt_end):.*"
# Serve's line for each request, as text or as JSON.
_ACCESS = rb"(?:INFO .* (?:--|-) |\{.*\"message\": \")(?:\S+ ){2,4}\d+\.\d+ms(?:\".*)?"


class ApplicationLogs:
    """With `access`, Serve's line for each request is copied too."""

    def __init__(self, output: BinaryIO, access: bool) -> None:
        self._output = output
        self._skipped = re.compile(rb"^(?:%s)\n" % (_MARKER if access else _MARKER + b"|" + _ACCESS), re.MULTILINE)
        self._began = time.time()
        # By inode, which follows a file that Ray rotates.
        self._positions: dict[int, int] = {}

    def run(self) -> None:
        while (folder := log_folder()) is None:
            time.sleep(2 * _POLL_SECONDS)
        while True:
            with contextlib.suppress(OSError):  # a file has gone, and logs are no reason to stop Ray
                self.copy(folder)
            time.sleep(_POLL_SECONDS)

    def copy(self, folder: Path) -> None:
        with os.scandir(folder) as entries:
            files = [(each.path, each.stat()) for each in entries if _FILE.fullmatch(each.name)]
        # What is older than this agent was copied before the container restarted.
        self._positions = {
            stat.st_ino: self._positions.get(stat.st_ino, stat.st_size if stat.st_mtime < self._began else 0)
            for _, stat in files
        }
        for path, stat in files:
            if stat.st_size != (position := self._positions[stat.st_ino]):
                self._positions[stat.st_ino] = self._copy_from(Path(path), position if position < stat.st_size else 0)

    def _copy_from(self, path: Path, position: int) -> int:
        """Whole lines only, so that two processes' lines do not mix. Returns the new position."""
        with path.open("rb") as file:
            file.seek(position)
            data = file.read(_MOST_BYTES)
        whole = data.rfind(b"\n") + 1
        if not whole and len(data) < _MOST_BYTES:
            return position
        self._output.write(self._skipped.sub(b"", data[:whole] or data + b"\n"))
        self._output.flush()
        return position + (whole or len(data))


def log_folder(proc: Path = Path("/proc")) -> Path | None:
    """From the raylet's command line. A worker's folder depends on its head's flags, so no setting here tells it."""
    for path in proc.glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = os.fsdecode(path.read_bytes()).split("\0")
            for word in words if words[0].endswith("/raylet") else ():
                if word.startswith("--log_dir="):
                    return Path(word.partition("=")[2])
    return None
