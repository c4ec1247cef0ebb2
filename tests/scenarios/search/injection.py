"""Makes a scenario's faults and latencies happen, as an interceptor of the simulation's wire."""

from dataclasses import dataclass

from tests.scenarios.search.faults import FAULTS, Kind
from tests.simulation.calls import STEP, crash

# About how many calls of each sort a Job makes. A fault's percent is of these.
_CALLS = {
    "cutover": {"updates": 5, "writes": 30, "reads": 145, "steps": 24},
    "retire": {"updates": 2, "writes": 24, "reads": 50, "steps": 12},
    "roll": {"updates": 20, "writes": 90, "reads": 700, "steps": 100},
}
_SORTS = {"conflict": "updates", "500 on a read": "reads", "freeze at a read": "reads", "crash between steps": "steps"}
# Races are decided at the state and the routes, so calls to those are slow far more often.
_SLOW_WRITE, _SLOW_CALL = 0.2, 0.004
_LATENCIES = (0.25, 0.5, 1, 3)
# A retire Job writes the state twice, and a rollback needs seconds to get between its reading and its write.
_SLOW_RETIRE, _RETIRE_LATENCY = 0.4, 5
_BACKGROUND = ("retire", "hold", "watch")


@dataclass
class _Armed:
    name: str
    kind: Kind
    # How the names of its victims' pods begin. None for the programs in _BACKGROUND.
    job: str | None
    countdown: int


class Injector:
    def __init__(self, sim, random):
        self._sim, self._random = sim, random
        self._armed = []
        self._doomed = set()
        # The keys of FAULTS that have struck.
        self.fired = []

    def arm(self, fault, job, rolls):
        calls = _CALLS["roll" if rolls and fault.victim == "cutover" else fault.victim]
        countdown = fault.at * calls[_SORTS.get(fault.kind, "writes")] // 100
        self._armed.append(
            _Armed(fault.kind, FAULTS[fault.kind], job if fault.victim == "cutover" else None, countdown)
        )

    def heal(self):
        self._armed, self._doomed, self._random = [], set(), None

    def __call__(self, call, after):
        if self._doomed and _job_of(call) in self._doomed:
            crash()
        if self._random and not after and call.verb != STEP:
            contended = call.verb == "update" or (call.verb == "patch" and call.kind == "Service")
            if contended and call.command == "retire" and self._random.random() < _SLOW_RETIRE:
                self._sim.scheduler.sleep(_RETIRE_LATENCY)
            elif self._random.random() < (_SLOW_WRITE if contended else _SLOW_CALL):
                self._sim.scheduler.sleep(self._random.choice(_LATENCIES))
        for armed in self._armed:
            if armed.kind.after == after and armed.kind.fits(call) and self._aims_at(armed, call):
                armed.countdown -= 1
                if armed.countdown < 0:
                    self._strike(armed, call)

    def _aims_at(self, armed, call):
        return armed.countdown >= 0 and (_job_of(call) == armed.job if armed.job else call.command in _BACKGROUND)

    def _strike(self, armed, call):
        self._armed = [each for each in self._armed if each is not armed]
        self.fired.append(armed.name)
        if armed.kind.lasting:
            self._doomed.add(_job_of(call))
        self._sim.jobs.logs[_job_of(call)].append(f"       FAULT   {armed.name}: {call.verb} {call.kind} {call.name}")
        armed.kind.effect(self._sim, call)


def _job_of(call):
    return call.pod.rpartition("-")[0]
