"""rollout.maxErrorRate: finds a version that fails more requests than that, and more than the old version does."""

from dataclasses import dataclass

from rayshift_hooks.analysis.protocol import Excess
from rayshift_hooks.analysis.statistics import Share, chance_at_rate, chance_of_excess
from rayshift_hooks.model.traffic import Tally

# With fewer requests than this, as for a new application, the old version is no baseline and the limit alone counts.
_LEAST_BASELINE = 5
# That a version which is just at the limit would fail so many.
_GROSS_CHANCE = 1e-3


@dataclass(frozen=True)
class ErrorRate:
    """Implements `Analysis`."""

    limit: float
    subject = "errors"

    def excess(self, new: Tally, old: Tally, seconds: float) -> Excess | None:
        if new.errors <= self.limit * new.requests:
            return None
        failed = Share(new.errors, new.requests)
        chance = at_limit = chance_at_rate(failed, self.limit)
        if old.requests >= _LEAST_BASELINE:
            chance = chance_of_excess(failed, Share(old.errors, old.requests))
        return Excess(f"rollout.maxErrorRate ({100 * self.limit:g}%)", chance, at_limit <= _GROSS_CHANCE)

    def clearly_bad(self, new: Tally, old: Tally) -> Tally:
        return Tally(new.requests, new.requests)
