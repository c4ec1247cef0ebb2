"""Leads a roll forward. Runs the checks before the candidate's first traffic, and judges its answers from then on."""

from dataclasses import replace

from rayshift_hooks.analysis import verdict
from rayshift_hooks.errors import Failure, SentBack
from rayshift_hooks.model import transitions
from rayshift_hooks.model.observation import Observation
from rayshift_hooks.model.phase import Phase
from rayshift_hooks.model.state import Generation
from rayshift_hooks.model.traffic import Tally
from rayshift_hooks.rollout import canary, judging
from rayshift_hooks.rollout.context import Rollout
from rayshift_hooks.rollout.strategies.rolling import trial
from rayshift_hooks.rollout.strategies.rolling.roll import Roll

_WHEN = "in the roll"
_LOOK_EVERY_SECONDS = 2


class Judge:
    """It judges all the requests since the roll began, since one move may be too short to show anything."""

    def __init__(self, run: Rollout, candidate: Generation) -> None:
        self._run = run
        self.roll = Roll(run, candidate, replace(run.limit(), checkpoint=self._while_waiting))
        window = judging.window_for(run, Phase.ROLL)
        if candidate.window_phase != Phase.BAKE:  # an earlier process got that far
            window = run.store.apply(transitions.open_window, candidate.name, window)
        self._comparison = judging.comparison_in(run, window)
        self._comparison.mark()
        self._context = replace(run.context, candidate=run.candidate.cluster.target())
        self._has_checked = False
        self._looked_at = self._first_traffic_at = run.now()
        # As of the last move: the candidate's requests, and what they could not show.
        self._tally = Tally()
        self._warnings: list[str] = []

    async def roll_forward(self) -> None:
        try:
            await self.roll.forward(self._check, self._after_move)
        except SentBack:
            await self.roll.take_traffic_back()
            raise
        for warning in self._warnings:
            self._run.report.warning(warning)

    async def _check(self, seen: Observation) -> None:
        run, roll = self._run, self.roll
        if not roll.serving[roll.name]:
            seen = await trial.start_idle(run, roll.new, roll.at[roll.name], seen)
        if not self._has_checked:
            run.hooks.run("gate", replace(run.context, candidate=run.candidate.cluster.target(seen.pods)))
        self._has_checked = True

    def _while_waiting(self) -> None:
        """A move may take as long as a model's load, and a clear failure must not wait for that."""
        run = self._run
        run.checkpoint()
        if not self.roll.serving[self.roll.name]:
            self._first_traffic_at = run.now()
        elif run.now() - self._looked_at >= _LOOK_EVERY_SECONDS:
            self._looked_at = run.now()
            judging.look(run, self._comparison, _WHEN, run.now() - self._first_traffic_at)

    async def _after_move(self, weight: int) -> None:
        run, comparison = self._run, self._comparison
        comparison.read()
        seconds = run.now() - self._first_traffic_at
        self._warnings = comparison.judge(run.settings.rollout, _WHEN, seconds, verdict.EACH_MOVE)
        before, self._tally = self._tally, comparison.tally
        try:
            canary.ask_extensions(run, self._context, weight, self._tally - before)
        except Failure:
            await self.roll.take_traffic_back()
            raise
