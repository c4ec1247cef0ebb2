"""What judges a candidate on real traffic. To add an analysis, write a module like error_rate.py, and list it in
`verdict.py`.
"""

from typing import NamedTuple, Protocol

from rayshift_hooks.model.traffic import Tally


class Excess(NamedTuple):
    """A limit that the new version has passed."""

    # The value that sets the limit, as the user is to read it.
    limit: str
    # That a version as good as the old one would look this bad.
    chance: float
    # Whether it is so far past the limit that more time could not redeem it.
    is_gross: bool


class Analysis(Protocol):
    """Asked about each application and protocol, in steps, rolls, holds and the bake."""

    # What it judges, for a warning that it could not.
    subject: str

    def excess(self, new: Tally, old: Tally, seconds: float) -> Excess | None:
        """None while the new version, which has had traffic for `seconds`, is within the limit."""

    def clearly_bad(self, new: Tally, old: Tally) -> Tally:
        """As many requests as `new`, from a version that should not pass. If it would, there is too little traffic."""
