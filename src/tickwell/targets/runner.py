"""What a worker asks of each kind of target."""

from collections.abc import Callable
from typing import Protocol

from tickwell.model.attempt import Attempt
from tickwell.model.run import Result
from tickwell.model.team import Credentials

Report = Callable[[Attempt, Result], None]
"""Given to a runner when it is made; called exactly once for each attempt that it starts."""


class Runner(Protocol):
    def available(self) -> bool:
        """Whether attempts could start now. A worker claims only for runners that say so."""

    def start(self, attempt: Attempt, credentials: Credentials) -> None:
        """Begin, without waiting. The runner enforces the timeout, and reports every failure."""

    def stop(self, attempt: Attempt) -> None:
        """End the attempt early. It is reported as cancelled once nothing of it is left.

        Stopping twice, or stopping what has ended, does nothing.
        """

    async def close(self) -> None:
        """Let go of everything. The worker has stopped all attempts first."""
