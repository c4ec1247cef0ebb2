"""Sets a new version's real requests beside the old version's, and puts the verdict into words.

The rollout, the watch over a hold and `rayshift status` each make a `Comparison` for the window that they look at.
"""

from rayshift_hooks.analysis import verdict
from rayshift_hooks.analysis.statistics import Share, chance_of_excess
from rayshift_hooks.analysis.verdict import Blame, Look, Sample
from rayshift_hooks.errors import SentBack
from rayshift_hooks.generation.meter import Meter
from rayshift_hooks.model.settings import RolloutSettings
from rayshift_hooks.model.traffic import Tally, Traffic, of_source

# With fewer requests than these since the mark, the old version's whole life is the baseline.
_ENOUGH_FOR_LATENCY = 100
_ENOUGH_FOR_ERRORS = 1000
# But not for errors if its rate has changed since, as when something that both versions call is down.
_CHANGED_CHANCE = 0.05
_SOURCES_NAMED = 4


class Comparison:
    """After a change in place `old` is `new`, and the baseline is what came before the mark."""

    def __init__(self, new: Meter, old: Meter) -> None:
        self.new = new
        self.old = old

    def mark(self) -> None:
        for meter in dict.fromkeys([self.new, self.old]):
            meter.mark()

    def read(self) -> None:
        for meter in dict.fromkeys([self.new, self.old]):
            meter.read()

    @property
    def tally(self) -> Tally:
        """All of the new version's requests."""
        return sum(self.new.recent.values(), Tally())

    def samples(self, new: Traffic | None = None, old: Traffic | None = None) -> list[Sample]:
        """For each source that either version has had requests for. By default, since the mark."""
        in_place = self.old is self.new
        new = self.new.recent if new is None else new
        old = (self.old.earlier if in_place else self.old.recent) if old is None else old
        sources = {source for source, tally in new.items() if tally.requests}
        sources |= {source for source, tally in old.items() if tally.requests and not of_source(new, source).requests}
        found = []
        for source in sorted(sources):
            baseline = of_source(old, source)
            if not in_place:
                baseline = _widened(baseline, of_source(self.old.total, source))
            found.append(Sample(source, new.get(source, Tally()), baseline))
        return found

    def judge(
        self, rollout: RolloutSettings, when: str, seconds: float, look: Look, samples: list[Sample] | None = None
    ) -> list[str]:
        """Raises SentBack with a message that begins with `when`, or returns what the traffic could not show."""
        found = verdict.judge(verdict.analyses_of(rollout), samples or self.samples(), seconds, look)
        if found.blame:
            raise SentBack(f"{when}, {self._describe(found.blame)} Its traffic goes back.")
        if not look.is_early and not self.tally.requests:
            return [f"no request reached {self.new.name} {when}, so that has shown nothing"]
        warnings = [f"{when}, {self._describe(each)} That may be chance, so it goes on." for each in found.suspects]
        for subject, sources in found.unjudged.items():
            more = f" and {len(sources) - _SOURCES_NAMED} more" if len(sources) > _SOURCES_NAMED else ""
            named = ", ".join(map(str, sources[:_SOURCES_NAMED])) + more
            warnings.append(f"{when}, there were too few requests to judge the {subject} of {named}")
        return warnings

    def _describe(self, blame: Blame) -> str:
        source, new, old = blame.sample
        baseline = "Before the change it" if self.old is self.new else self.old.name
        return f"{self.new.name} is above {blame.limit} in {source}, with {new}. {baseline} had {old}."


def _widened(recent: Tally, life: Tally) -> Tally:
    """A small baseline would let a bad version pass, as chance could explain so much."""
    now, before = (Share(each.errors, each.requests) for each in (recent, life - recent))
    has_changed = min(chance_of_excess(now, before), chance_of_excess(before, now)) <= _CHANGED_CHANCE
    counted = recent if has_changed or recent.requests >= _ENOUGH_FOR_ERRORS else life
    return Tally(counted.requests, counted.errors, (recent if recent.timed >= _ENOUGH_FOR_LATENCY else life).buckets)
