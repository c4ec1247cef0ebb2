"""Carries the records of Ray jobs from a head that is about to go to the one that follows it.

A job's client asks the head Service for the result, whichever generation that leads to by then.
"""

from rayshift_hooks.conventions import count
from rayshift_hooks.generation.client import GenerationClient
from rayshift_hooks.kube.release import Release
from rayshift_hooks.model.observation import head_of
from rayshift_node.contract import JOBS_PATH, JobCopy


def read(cluster: GenerationClient) -> list[JobCopy]:
    head = head_of(cluster.pods())
    return (cluster.agents.get(head, JOBS_PATH) if head else None) or []


def give(cluster: GenerationClient, copies: list[JobCopy]) -> bool:
    """Returns whether its head has them."""
    if not copies:
        return True
    head = head_of(cluster.pods())
    return head is not None and not cluster.agents.order({"jobs": copies}, [head])


def mention_loss(release: Release, copies: list[JobCopy]) -> None:
    release.report.warning(f"no head took the records of {count(len(copies), 'Ray job')}, so their results are lost")
