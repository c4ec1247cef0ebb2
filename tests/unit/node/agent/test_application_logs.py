import io
import os

import pytest

from rayshift_node.agent.application_logs import ApplicationLogs, log_folder

ACCESS = [
    "INFO 2026-01-01 10:00:00,000 shop_Shop ab12 1c2d-3e -- GET / 200 1.9ms\n",
    "INFO 2026-01-01 10:00:00,000 Shop ab12 1c2d / shop replica.py:772 - __CALL__ OK 0.4ms\n",
    '{"levelname": "INFO", "message": "CALL __call__ OK 12.0ms", "deployment": "Shop"}\n',
]


class Pod:
    def __init__(self, folder, access=False):
        self.folder, self.output = folder, io.BytesIO()
        self.logs = ApplicationLogs(self.output, access)

    def writes(self, text, name="worker-ab-01-7.err"):
        """Returns what that adds to the container's log."""
        with (self.folder / name).open("ab") as file:
            file.write(text.encode(errors="surrogateescape"))
        os.utime(self.folder / name, (2e9, 2e9))
        before = self.output.tell()
        self.logs.copy(self.folder)
        return self.output.getvalue()[before:].decode(errors="surrogateescape")


def test_whole_lines_are_copied_once_and_unchanged(tmp_path):
    pod = Pod(tmp_path)
    assert pod.writes(":job_id:01\n:actor_name:Shop\nTraceback:\n  \udcff é\nValueE") == "Traceback:\n  \udcff é\n"
    assert pod.writes("loaded in 2.5ms\n", "worker-cd-01-8.out") == "loaded in 2.5ms\n"
    assert pod.writes("rror\n") == "ValueError\n"
    assert pod.writes("Ray's own\n", "raylet.out") == ""


@pytest.mark.parametrize("line", ACCESS)
def test_serves_line_for_each_request_is_copied_only_when_asked_for(tmp_path, line):
    assert Pod(tmp_path).writes(line) == ""
    assert Pod(tmp_path, access=True).writes("") == line


def test_a_rotated_file_and_an_endless_line_lose_nothing(tmp_path):
    pod = Pod(tmp_path)
    assert pod.writes("one long line\n") == "one long line\n"
    (tmp_path / "worker-ab-01-7.err").write_text("")
    assert pod.writes("two\n") == "two\n"
    assert (pod.writes("x" * (3 << 19) + "\n") + pod.writes("")).count("x") == 3 << 19


def test_a_restarted_container_does_not_repeat_old_lines(tmp_path):
    (tmp_path / "worker-ab-01-7.err").write_text("old\n")
    os.utime(tmp_path / "worker-ab-01-7.err", (1, 1))
    assert Pod(tmp_path).writes("new\n", "worker-ef-01-9.err") == "new\n"


def test_the_folder_is_the_raylets(tmp_path):
    for number, command in enumerate(["python\0--log_dir=/other", "/opt/ray/raylet\0--log_dir=/data/logs\0"]):
        assert log_folder(tmp_path) is None
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "cmdline").write_text(command)
    assert str(log_folder(tmp_path)) == "/data/logs"
