"""Judges a held candidate between Helm actions, and takes its share of the traffic away when it turns bad.

The hold's own Job runs this for an hour, and the watcher after that. The candidate stays held, at 0%, with the verdict
in its record. So the live version does not change, and the next Helm action that would give it traffic fails.
"""

from collections import deque

from rayshift_hooks.analysis import verdict
from rayshift_hooks.analysis.comparison import Comparison
from rayshift_hooks.errors import SentBack
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.generation.meter import Meter
from rayshift_hooks.kube.release import Release
from rayshift_hooks.kube.store import Store
from rayshift_hooks.model import transitions
from rayshift_hooks.model.state import Generation, Role, State
from rayshift_hooks.model.traffic import Traffic, since
from rayshift_hooks.traffic import routes_of
from rayshift_hooks.traffic.combined import Routers
from rayshift_hooks.traffic.services import ready_pods

POLL_SECONDS = 2
# The last minute is judged too. After hours of good answers, the whole hold's figures would be slow to show a fault.
_LOOKS_KEPT = 30
_UNREADY_SECONDS = 15


def watched(state: State) -> Generation | None:
    """The held candidate, if it has a share of the traffic."""
    held = [each for each in state.with_role(Role.CANDIDATE) if each.held and each.weight and each.window]
    return held[0] if held and state.live else None


class HoldWatch:
    """One hold: one candidate at one weight."""

    def __init__(self, release: Release, state: State) -> None:
        candidate = watched(state)
        if candidate is None or candidate.window is None or state.live is None:
            raise ValueError("no candidate is held with a share of the traffic")
        self._release = release
        self._candidate = candidate
        self._window = candidate.window
        self._rollout = release.read_settings().rollout
        clusters = [GenerationClient(release, each.name) for each in (candidate, state.live)]
        self._comparison = Comparison(*(Meter(each, self._window["name"]) for each in clusters))
        self._looks: deque[tuple[float, Traffic, Traffic]] = deque(maxlen=_LOOKS_KEPT)
        self._ready_at = release.clock.time()

    def applies_to(self, state: State) -> bool:
        return (candidate := watched(state)) is not None and candidate.window == self._window

    def look(self) -> str | None:
        """Returns the verdict, if the candidate must lose its traffic."""
        comparison, now, when = self._comparison, self._release.clock.time(), f"held at {self._candidate.weight}%"
        service = f"{self._candidate.name}-serve"
        if ready_pods(self._release, [service])[service]:
            self._ready_at = now
        elif now - self._ready_at >= _UNREADY_SECONDS:
            return f"{when}, {self._candidate.name} had no Ready pod for {_UNREADY_SECONDS}s. Its traffic goes back."
        comparison.read()
        self._looks.append((now, comparison.new.recent, comparison.old.recent))
        then, new, old = self._looks[0]
        lately = comparison.samples(since(new, comparison.new.recent), since(old, comparison.old.recent))
        try:
            comparison.judge(self._rollout, when, now - self._window["began"], verdict.FOR_HOURS)
            comparison.judge(self._rollout, when, now - then, verdict.FOR_HOURS, lately)
        except SentBack as failure:
            return str(failure)
        return None

    def send_back(self, release: Release, store: Store, why: str) -> None:
        """Only with the Lease. `release` and `store` must stop writing when that is lost."""
        if self.applies_to(store.read()):
            store.apply(transitions.send_back_held, self._candidate.name, why)
            release.report.warning(why)
        write_routes(release, store)


def write_routes(release: Release, store: Store) -> None:
    Routers(release).route(routes_of(store.read()))
