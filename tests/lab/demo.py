"""`make demo`: upgrades examples/hello under load, then tries two bad upgrades, and counts every request."""

import contextlib
import copy
import signal
import subprocess
import sys
import textwrap
import threading
import time
from collections.abc import Iterator
from typing import Any

import yaml

from tests.lab import cache
from tests.lab.clients.load import Load, Report
from tests.lab.cluster import connect
from tests.lab.namespace import Namespace
from tests.lab.process import Command, LabError, Result
from tests.lab.release import Release

EXAMPLE = yaml.safe_load((cache.ROOT / "examples/hello/values.yaml").read_text())
SECONDS_BETWEEN_COUNTS = 5


def hello(version: str, import_path: str = "hello:app") -> dict[str, Any]:
    values: dict[str, Any] = copy.deepcopy(EXAMPLE)
    values["common"]["env"] = [{"name": "VERSION", "value": version}]
    values["serve"]["config"]["applications"][0]["import_path"] = import_path
    return values


def failing_later() -> dict[str, Any]:
    """Its check passes, and then it fails every POST."""
    values = hello("v4")
    values["files"]["hello.py"] = values["files"]["hello.py"].replace("request.body()", "request.bodyy()")
    return {**values, "rollout": {"bake": "30s"}}


def demonstrate(release: Release) -> Report:
    heading("helm install: version v1")
    expect(watch(release, release.start_install(hello("v1"))), success=True)

    heading("Starting clients that never retry: keep-alive, a connection per request, POSTs and streams")
    with Load(release.namespace, release.url) as load:
        heading("helm upgrade: version v2, under load")
        expect(watch(release, release.start_upgrade(hello("v2")), load), success=True)
        say(f"Every client is on v2. Requests so far: {load.wait_until_all_on('v2')}")

        heading("helm upgrade: version v3, whose import path has a typo")
        expect(watch(release, release.start_upgrade(hello("v3", import_path="helo:app")), load), success=False)
        report = load.stop()

    if set(report.last_version.values()) != {"v2"} or "v3" in report.by_version:
        raise LabError(f"Only v2 should have served at the end, but the clients last heard {report.last_version}")
    return report


def demonstrate_bake(release: Release) -> None:
    heading("helm upgrade: version v4, which passes its check and then fails POSTs, with rollout.bake=30s")
    with Load(release.namespace, release.url) as load:
        expect(watch(release, release.start_upgrade(failing_later()), load), success=False)
        load.wait_until_all_on("v2")
        report = load.stop()
    if others := [each for each in report.failures if not each.client.startswith("post") or "500" not in each.error]:
        raise LabError(f"Only v4's own errors should have reached the clients, but: {others[:3]}")
    say(f"Every client is back on v2. v4's code failed {len(report.failures)} requests, and moving the traffic none.")


def watch(release: Release, helm: Command, load: Load | None = None) -> Result:
    """Show the cutover's log and the running counts until Helm returns."""
    namespace = release.namespace
    seen = set(cutover_pods(namespace))
    next_count = time.monotonic()
    with contextlib.ExitStack() as stack:
        stack.callback(helm.kill)
        while helm.running:
            for uid, name in cutover_pods(namespace).items():
                if uid not in seen:
                    seen.add(uid)
                    stack.enter_context(following(namespace, name))
            if load and time.monotonic() >= next_count:
                say(f"[requests] {load.snapshot()}")
                next_count = time.monotonic() + SECONDS_BETWEEN_COUNTS
            time.sleep(1)
    return helm.wait(check=False)


def cutover_pods(namespace: Namespace) -> dict[str, str]:
    """The names, by UID, of the cutover pods that have a log."""
    pods = namespace.get("pods", selector="rayshift/job=cutover")
    return {pod["metadata"]["uid"]: pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] != "Pending"}


@contextlib.contextmanager
def following(namespace: Namespace, pod: str) -> Iterator[None]:
    command = ("kubectl", "--namespace", namespace.name, "logs", "--follow", pod)
    with namespace.cluster.popen(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as kubectl:

        def relay() -> None:
            for line in kubectl.stdout or ():
                say(line.rstrip())

        thread = threading.Thread(target=relay, daemon=True)
        thread.start()
        try:
            yield
            thread.join(timeout=3)
        finally:
            kubectl.kill()
            thread.join()


def expect(result: Result, *, success: bool) -> None:
    if (result.code == 0) != success:
        raise LabError(f"Helm should have {'succeeded' if success else 'failed'}, but said:\n{result.output}")
    say(f"Helm exited with {result.code} after {result.seconds:.0f} s.")
    if not success:
        say(result.output.strip().splitlines()[-1])


def summarize(report: Report) -> None:
    heading("Requests up to v3")
    for version, count in report.by_version.items():
        say(f"{'answered by ' + version:<16}{count:>7,}")
    say(f"{'failed':<16}{len(report.failures):>7,}")
    for failure in report.failures[:20]:
        say(f"{time.strftime('%X', time.localtime(failure.time))} {failure.client}: {failure.error}")


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def say(text: str) -> None:
    print(textwrap.indent(f"{text}\n", "   "), end="", flush=True)


def interrupt(*_: object) -> None:
    """Stop the demo. Later signals are ignored, so that they cannot interrupt the cleanup."""
    handle_signals(signal.SIG_IGN)
    raise KeyboardInterrupt


def handle_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def main() -> int:
    handle_signals(interrupt)
    heading("Getting a Kubernetes cluster")
    with connect() as cluster, cluster.namespace() as namespace:
        say(f"Namespace {namespace.name}. Helm acts as its admin, with no other rights.")
        try:
            release = Release(namespace, "hello")
            report = demonstrate(release)
            demonstrate_bake(release)
        except (LabError, TimeoutError):
            print(namespace.report(), file=sys.stderr)
            raise
        finally:
            handle_signals(signal.SIG_IGN)
        summarize(report)
    return 1 if report.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LabError, TimeoutError) as error:
        sys.exit(f"\n{error}")
    except KeyboardInterrupt:
        print("\nInterrupted, and cleaned up.", file=sys.stderr)
        sys.exit(130)
