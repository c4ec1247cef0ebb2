"""Loads users' extensions beside the built-in checks, for the rollout and `helm test`."""

from rayshift_hooks import extensions
from rayshift_hooks.analysis import checks
from rayshift_hooks.extensions import Context, Hooks
from rayshift_hooks.kube.release import Release


def load_hooks(sources: dict[str, str]) -> Hooks:
    return Hooks([checks, *extensions.load(sources)])


def new_context(release: Release, release_name: str, action: str) -> Context:
    return Context(release_name, release.kube.namespace, action, lambda text: release.report.line("hook", str(text)))
