"""What the client raises. All are `TickwellError`s."""

from collections.abc import Mapping
from typing import Any


class TickwellError(Exception):
    """An error whose text names the cause."""

    def __init__(self, *args: object, field: str | None = None) -> None:
        super().__init__(*args)
        self.field = field


class Invalid(TickwellError, ValueError):
    """An argument cannot be sent."""


class Misconfigured(TickwellError):
    """The URL, the token or a secret is missing or wrong, or the client is in the wrong loop."""


class ApiError(TickwellError):
    """The server refused. `problem` is its whole answer, in the form of RFC 9457."""

    def __init__(self, status: int, problem: Mapping[str, Any]) -> None:
        super().__init__(status, problem)
        self.status = status
        self.problem = problem
        self.detail = str(problem.get("detail") or problem.get("title") or f"HTTP {status}")
        self.errors: list[dict[str, Any]] = list(problem.get("errors") or [])
        """For invalid input: each wrong `field`, with its `message`."""

    def __str__(self) -> str:
        return self.detail


class NotFound(ApiError):
    """404: there is no such thing, or it is another team's."""


class Conflict(ApiError):
    """409: the name is taken, or the action does not fit the state."""


class Stale(ApiError):
    """412: the job has changed since it had that ETag."""


class Unreachable(TickwellError):
    """No answer came from Tickwell, even after the retries."""


class BadCallback(TickwellError):
    """A request is not a fresh callback signed with the team's secret."""


def refusal(status: int, problem: Mapping[str, Any]) -> ApiError:
    return {404: NotFound, 409: Conflict, 412: Stale}.get(status, ApiError)(status, problem)


def not_understood(how: str) -> Unreachable:
    return Unreachable(f"The server's answer {how}. Is it Tickwell? Check the URL")
