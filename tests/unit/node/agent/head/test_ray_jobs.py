"""What a departing head does for its Ray jobs."""

import json
from contextlib import closing
from http.client import HTTPConnection
from unittest.mock import Mock

import pytest

from rayshift_node.agent import server
from rayshift_node.agent.head import ray_jobs
from rayshift_node.common import job_copies
from rayshift_node.common.local_ray import REFUSED, Answer
from tests.unit.loopback import running

pytestmark = pytest.mark.usefixtures("patches")


def job(name, status="SUCCEEDED", at=1, **more):
    more["driver_node_id"] = "node"
    return {"submission_id": name, "status": status, "start_time": at, "end_time": at, "entrypoint": "s3cret", **more}


def ray(*jobs, logs=b"the end"):
    return Mock(dashboard=lambda path, **_: Answer(200, json.dumps(jobs).encode() if path == "/api/jobs/" else logs))


def test_copies_have_a_final_status_and_no_runtime_env() -> None:
    found = ray_jobs.copies(ray(job("done", runtime_env={"a": 1}), job("cut", "RUNNING"), job(None, "RUNNING")))
    seen = [(each["record"]["status"], each["record"]["runtime_env"], each["logs"]) for each in found]
    assert seen == [("FAILED", None, "the end"), ("SUCCEEDED", None, "the end")]


def test_the_latest_copies_fit_in_one_order_however_large_the_jobs_are() -> None:
    jobs = [job(f"j{at}", at=at, message="m" * (19_000 + at % 2 * 90_000)) for at in range(1, 301)]
    found = ray_jobs.copies(ray(*jobs, logs=b"\xff" * 100_000 + b"last"))
    assert [each["record"]["submission_id"] for each in found] == [f"j{at}" for at in range(300, 100, -1)]
    assert found[0]["logs"].endswith("last")
    assert len(json.dumps(found)) < server._LARGEST_BODY


def test_a_head_passes_on_what_it_was_given_and_an_id_means_its_latest_job() -> None:
    job_copies.add([{"record": job(name, "FAILED"), "logs": "old"} for name in ("../given", "nightly")])
    found = ray_jobs.copies(ray(job("nightly", at=2)))
    assert [(each["record"]["submission_id"], each["logs"]) for each in found] == [
        ("nightly", "the end"),
        ("../given", "old"),
    ]


def test_the_oldest_copies_make_room() -> None:
    job_copies.add([{"record": job("oldest"), "logs": ""}])
    job_copies.add([{"record": job(f"j{number}", at=2), "logs": ""} for number in range(job_copies.MOST)])
    assert (job_copies.read("oldest"), bool(job_copies.read("j0"))) == (None, True)


def test_running_jobs_are_named_by_their_ids_alone(tmp_path, monkeypatch, caplog) -> None:
    monkeypatch.setattr(ray_jobs, "_TERMINATION_LOG", tmp_path / "message")
    assert ray_jobs.name_running(ray(job("done"))) == ""
    assert ray_jobs.name_running(Mock(dashboard=lambda *_, **__: Answer(REFUSED))) == ""
    text = ray_jobs.name_running(ray(job("a", "RUNNING"), job("b", "PENDING"), job("done"), job(None, "RUNNING")))
    assert text == "the head is stopping, which ends 2 Ray jobs: a, b"
    assert ((tmp_path / "message").read_text(), caplog.messages) == (text, [text])


@pytest.mark.parametrize(
    ("ready", "path", "caller", "answer"),
    [
        (True, "/ready", "kube-probe/1.34", (302, b"jobs")),
        (False, "/ready", "kube-probe/1.34", (503, b"")),
        (True, "/live", "kube-probe/1.34", (200, b"")),
        (True, "/ready", "curl", (200, b"")),
    ],
)
def test_only_a_readiness_probe_that_would_pass_gets_the_warning(ready, path, caller, answer) -> None:
    with (
        running(server.Server(("127.0.0.1", 0), Mock(probe=lambda _: ready, warning="jobs"), "t")) as port,
        closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection,
    ):
        connection.request("GET", path, headers={"User-Agent": caller})
        response = connection.getresponse()
        assert (response.status, response.read()) == answer
