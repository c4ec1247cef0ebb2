"""Helm: applies a manifest, keeps its records, and waits for its hook Jobs. It takes no lock."""

from dataclasses import dataclass, field

from rayshift_hooks.conventions import name_of
from rayshift_hooks.model.observation import holds
from tests.simulation import chart
from tests.simulation.chart import RELEASE, Values

_POLL_SECONDS = 0.25


@dataclass
class Action:
    revision: int
    # None while Helm waits.
    ok: bool | None = None
    # Of its latest hook Job.
    job: str = ""
    lines: list = field(default_factory=list)
    exit_codes: list = field(default_factory=list)
    seconds: float = 0

    @property
    def log(self):
        return "\n".join(self.lines)


class Helm:
    """Keywords are those of `Values`. With `wait=False` an action only begins, and `finish` waits for it."""

    def __init__(self, api, scheduler, jobs):
        self._api, self._scheduler, self._jobs = api, scheduler, jobs
        # For each revision, its values and the revision number in its rendered hooks.
        self._history = []
        self._applied = []
        # Where HELM_DRIVER keeps the records.
        self.driver = "Secret"

    def install(self, wait=True, timeout=300, **values):
        assert not self._history
        return self._begin(Values(**values), 1, ["cutover"], wait, timeout)

    def upgrade(self, wait=True, timeout=300, **values):
        given = Values(**values)
        commands = ["preflight", "cutover"] if given.preflight else ["cutover"]
        return self._begin(given, len(self._history) + 1, commands, wait, timeout)

    def rollback(self, revision, wait=True, timeout=300):
        return self._begin(*self._history[revision - 1], ["rollback"], wait, timeout)

    def test(self):
        return self._alone("test")

    def _alone(self, command):
        action, (values, rendered) = Action(len(self._history)), self._history[-1]

        def work():
            action.ok = self._hook(action, chart.hook_job(values, command, rendered), self._scheduler.now + 300)
            self._api.delete("Job", action.job)

        self._scheduler.spawn("helm", "helm", work)
        return self.finish(action)

    def pre_delete(self):
        """The hook of a release with Redis, which Helm runs before `uninstall`."""
        return self._alone("uninstall")

    def uninstall(self):
        self.apply([])
        for record in self._api.all(self.driver, "owner=helm"):
            self._api.delete(self.driver, name_of(record))
        self._history = []

    def finish(self, action):
        self._scheduler.run_until(lambda: action.ok is not None)
        return action

    def _begin(self, values, rendered, commands, wait, timeout):
        self._history.append((values, rendered))
        action, began = Action(len(self._history)), self._scheduler.now
        record = f"sh.helm.release.v1.{RELEASE}.v{action.revision}"
        labels = {"owner": "helm", "name": RELEASE, "version": str(action.revision), "status": "pending"}
        self._api.create({"kind": self.driver, "metadata": {"name": record, "labels": labels}})

        def run(command):
            job = chart.hook_job(values, command, rendered)
            if command == "preflight":
                return self._preflight(action, values, job, began + timeout)
            self.apply(chart.manifest(values))
            ok = self._hook(action, job, began + timeout)
            return ok and self._api.get("ConfigMap", f"{name_of(job)}-did-not-finish") is None  # the last hook

        def work():
            ok = all(run(command) for command in commands)
            self._api.patch(self.driver, record, {"metadata": {"labels": {"status": "deployed" if ok else "failed"}}})
            action.ok, action.seconds = ok, self._scheduler.now - began

        self._scheduler.spawn("helm", "helm", work)
        return self.finish(action) if wait else action

    def _preflight(self, action, values, job, deadline):
        config = chart.preflight_config(values)
        self._replace(config)
        ok = self._hook(action, job, deadline)
        for item in (job, config):
            self._api.delete(item["kind"], name_of(item))
        return ok

    def _hook(self, action, job, deadline):
        name = action.job = name_of(job)
        self._replace(job)
        action.lines = self._jobs.logs[name] = []
        action.exit_codes = self._jobs.exit_codes[name] = []
        while (found := self._api.objects["Job"].get(name)) and "status" not in found:
            if self._scheduler.now >= deadline:
                return False
            self._scheduler.sleep(_POLL_SECONDS)
        return found is None or holds(found, "Complete")  # Helm takes a deleted Job for a success

    def _replace(self, item):
        self._api.delete(item["kind"], name_of(item))
        self._api.create(item)

    def apply(self, items):
        """Fields that the manifest does not have, such as a Service's selector, are left alone."""
        for item in items:
            if self._api.patch(item["kind"], name_of(item), item) is None:
                self._api.create(item)
        applied = [(item["kind"], name_of(item)) for item in items]
        for kind, name in (key for key in self._applied if key not in applied):
            metadata = (self._api.get(kind, name) or {}).get("metadata", {})
            if metadata.get("annotations", {}).get("helm.sh/resource-policy") != "keep":
                self._api.delete(kind, name)
        self._applied = applied
