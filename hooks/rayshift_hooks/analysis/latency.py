"""rollout.maxLatencyRatio: finds a version whose p95 of the time to the first byte is that many times the old one's.

It compares the old version's requests above its own p95 with the new version's above the ratio times that. This is an
exceedance test, which is exact whatever shape the times have.
"""

from collections import Counter
from dataclasses import dataclass

from rayshift_hooks.analysis.protocol import Excess
from rayshift_hooks.analysis.statistics import Share, chance_of_excess
from rayshift_hooks.model.traffic import Tally
from rayshift_node.contract import BUCKET_EDGES

# A replica's first requests are often slow, so slowness ends a pause early only after this long.
_WARM_UP_SECONDS = 10


@dataclass(frozen=True)
class Latency:
    """Implements `Analysis`."""

    ratio: float
    subject = "latency"

    def excess(self, new: Tally, old: Tally, seconds: float) -> Excess | None:
        if (usual := old.p95) is None:
            return None
        slow = Share(new.slower_than(usual * self.ratio), new.timed)
        if slow.bad <= 0.05 * slow.of:
            return None
        chance = chance_of_excess(slow, Share(old.slower_than(usual), old.timed))
        is_gross = 2 * slow.bad > slow.of and seconds >= _WARM_UP_SECONDS
        return Excess(f"rollout.maxLatencyRatio ({self.ratio:g})", chance, is_gross)

    def clearly_bad(self, new: Tally, old: Tally) -> Tally:
        return Tally(new.requests, 0, Counter({len(BUCKET_EDGES): new.timed}))
