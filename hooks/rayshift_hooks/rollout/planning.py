"""Decides what a rollout has to do, and what it needs for that. It only reads, so `rayshift plan` shares it."""

from dataclasses import replace

from rayshift_hooks.generation import sizing
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.generation.damage import lasting_damage
from rayshift_hooks.generation.workloads import Workloads
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.settings import Pace, Settings
from rayshift_hooks.model.state import State
from rayshift_hooks.plan import offers, resources, schedule
from rayshift_hooks.plan.blueprint import Blueprint
from rayshift_hooks.plan.decision import Action, Plan, plan
from rayshift_hooks.plan.overlap import Overlap
from rayshift_hooks.rollout import strategies
from rayshift_hooks.rollout.strategies.protocol import GpuNeed
from rayshift_hooks.traffic.balancers import read_overlap


def decide(
    release: Release,
    settings: Settings,
    state: State,
    blueprint: Blueprint,
    rollback: bool = False,
    overlap: Overlap | None = None,
) -> Plan:
    strategy, sizes = strategies.chosen_by(settings), sizing.starting_sizes(release, settings, state)
    decision = plan(blueprint, sizes, state, rollback, settings.limits)
    if state.live and decision.generation is state.live and (damage := _damage(release, state.live.name)):
        decision = Plan(Action.NEW, None, damage, blueprint.requests(sizes))
    if decision.action is Action.NEW and state.live and not state.rolling:
        extra = blueprint.requests(strategy.extra_capacity(settings.pace, sizes))
        gpus = _extra_gpus(GenerationClient(release, state.live.name), settings.pace, blueprint, sizes)
        decision = replace(decision, extra=extra, extra_gpus=gpus)
    if decision.action in (Action.NEW, Action.REUSE) and state.live and strategy.runs_beside_live:
        decision = replace(decision, overlap=overlap or read_overlap(release, settings))
    return decision


def _damage(release: Release, live: str) -> list[str]:
    return lasting_damage(release, live, Workloads(release, live).read())


def _extra_gpus(live: GenerationClient, pace: Pace, blueprint: Blueprint, sizes: dict[str, int]) -> dict[str, int]:
    """By strategy. The new replicas are not known yet, and are taken to be like live's."""
    if not (whole := resources.gpus(blueprint.requests(sizes))):
        return {}
    old, demands = sizing.schedule_of(live, live.observe(serve=True))
    need = GpuNeed(whole, schedule.build(sizes, offers.of_blueprint(blueprint), demands, {}), old, pace)
    return {name: strategy.extra_gpus(need) for name, strategy in strategies.STRATEGIES.items()}
