"""Plays many numbered sequences, on all fleets, and goes on after a failure.

PYTHONPATH=hooks python -m tests.scenarios.search --sequences 10000 --seed 0 --jobs 2
"""

import argparse
import functools
import gc
import multiprocessing
import signal
import time
import traceback
from typing import NamedTuple

from tests.scenarios.search.actions import FLEETS
from tests.scenarios.search.runner import play, simplest
from tests.scenarios.search.scenario import LENGTHS, numbered

_PROGRESS_SECONDS = 30
_CHUNK = 10
# A sequence leaves much garbage, and little of it in cycles.
_GC_THRESHOLDS = (200_000, 50, 100)


class Outcome(NamedTuple):
    seed: int
    fleet: str
    length: int
    cpu_seconds: float
    # Empty if it passed.
    failure: str


def outcome_of(seed: int, lengths: tuple[int, ...], fleet: str | None) -> Outcome:
    scenario, began, failure = numbered(seed, lengths, fleet), time.process_time(), ""
    try:
        play(scenario)
    except Exception:
        failure = traceback.format_exc(limit=-1)
    seconds = time.process_time() - began
    if failure:
        try:
            play(simplest(scenario))
        except Exception:
            failure = traceback.format_exc(limit=-1)
    return Outcome(seed, scenario.fleet, len(scenario.steps), seconds, failure)


def print_totals(outcomes: list[Outcome]) -> None:
    for field in ("fleet", "length"):
        for value in sorted({getattr(each, field) for each in outcomes}):
            print(f"{field} {value}: {_summary([each for each in outcomes if getattr(each, field) == value])}")
    print(f"in all: {_summary(outcomes)}")


def _summary(outcomes: list[Outcome]) -> str:
    failed = sum(bool(each.failure) for each in outcomes)
    each_ms = 1000 * sum(each.cpu_seconds for each in outcomes) / max(len(outcomes), 1)
    return f"{len(outcomes) - failed} passed, {failed} failed, {each_ms:.0f} ms of CPU each"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.scenarios.search", description=__doc__)
    parser.add_argument("--sequences", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first sequence")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes play them")
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS, help="how many actions a sequence may have")
    parser.add_argument("--fleet", choices=FLEETS, help="only this one")
    given = parser.parse_args(arguments)
    seeds = range(given.seed, given.seed + given.sequences)
    work = functools.partial(outcome_of, lengths=tuple(given.lengths), fleet=given.fleet)
    outcomes: list[Outcome] = []
    mention_at = time.monotonic() + _PROGRESS_SECONDS
    with multiprocessing.Pool(given.jobs, _prepare_process) as pool:
        try:
            for outcome in pool.imap(work, seeds, _CHUNK):
                outcomes.append(outcome)
                if outcome.failure:
                    print(f"FAILED seed {outcome.seed} ({outcome.fleet})\n{outcome.failure}", flush=True)
                if time.monotonic() >= mention_at:
                    mention_at = time.monotonic() + _PROGRESS_SECONDS
                    print(f"{_summary(outcomes)}; {_rest(seeds, len(outcomes))}", flush=True)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print(f"interrupted; {_rest(seeds, len(outcomes))}")
    print_totals(outcomes)
    return int(len(outcomes) < len(seeds) or any(each.failure for each in outcomes))


def _prepare_process() -> None:
    gc.set_threshold(*_GC_THRESHOLDS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the pool hangs if one dies while it holds the queue's lock


def _rest(seeds: range, done: int) -> str:
    return f"to resume: --seed {seeds.start + done} --sequences {len(seeds) - done}"
