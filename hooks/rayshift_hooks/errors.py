"""A `Failure` is a verdict, and ends the Job. Any other exception is a crash, which the Job retries."""

VERDICT_EXIT_CODE = 3
# Ends a batch run's Job whatever its backoffLimit.
NO_MORE_TRIES_EXIT_CODE = 4


class Failure(Exception):
    """Says what was seen, where, and what to do."""

    # Whether the same pods could still pass, so that a retry may resume a kept candidate.
    resumable = False
    exit_code = VERDICT_EXIT_CODE


class Veto(Failure):
    """Raise it in an extension to fail the Helm action with this message."""

    resumable = True


class SentBack(Failure):
    """The new version is clearly worse on real requests."""


class TimedOut(Failure):
    """A wait has run out of time. A candidate that is kept may still become ready."""

    resumable = True


class Unwanted(Failure):
    """Helm has given up on this action, or has begun another."""

    resumable = True


class PastDeadline(Failure):
    """A batch run has used up job.deadline."""

    exit_code = NO_MORE_TRIES_EXIT_CODE


class NoSwapError(Exception):
    """Why a change takes a new generation. The plan catches it."""


class LeaseLost(Exception):
    """Another cutover may be at work: touch nothing."""


class ApiError(Exception):
    """An error from the API server, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def refused(self) -> bool:
        """The API server understood the request and will never take it."""
        return self.status in (400, 403, 413, 422)


def refuse(reasons: list[str]) -> None:
    if reasons:
        raise Failure("\n".join(reasons))
