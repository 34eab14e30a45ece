"""In what order, and how fast, a worker's waiting callbacks leave.

Each team has a line, of which only a few callbacks may be fresh: just sent, and unanswered. A quick
receiver's connections are then used again, and steps stay short enough for the worker's other
loops. Callbacks whose identity token has to be signed wait apart, so that they hold up no other.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from tickwell.model.attempt import Attempt
from tickwell.model.team import Credentials

Waiting = tuple[Attempt, Credentials]

_MOST_FRESH = 64
"""Divided among the teams that have callbacks waiting or fresh."""
_FRESH_FOR_S = 0.015
# Without TLS a further connection is cheap, so a receiver is waited for once it has proved quick.
_UNPROVEN_FRESH_FOR_S = 0.003
_OPENING_FOR_S = 0.15
"""A callback stays fresh while it opens its connection, but for no longer than this."""
_SIGNED_PER_STEP = 8


@dataclass(slots=True)
class _Line:
    waiting: deque[Waiting] = field(default_factory=deque)
    fresh: list[tuple[int, float, float]] = field(default_factory=list)
    """Fence tokens, each with when it left, and when it was last seen opening its connection."""
    worth_waiting: bool = False


class Lines:
    def __init__(self, active: Container[int], is_opening: Callable[[int], bool]) -> None:
        """Both go by fence token. A callback that is not active has been answered."""
        self._active = active
        self._is_opening = is_opening
        self._lines: defaultdict[int, _Line] = defaultdict(_Line)
        self._to_sign: deque[Waiting] = deque()
        self._limited: deque[Waiting] = deque()

    def join(self, attempt: Attempt, credentials: Credentials) -> None:
        self._line_of(attempt).append((attempt, credentials))

    def leave(self, attempt: Attempt) -> bool:
        """False if it was not waiting."""
        line = self._line_of(attempt)
        if entry := next((each for each in line if each[0] is attempt), None):
            line.remove(entry)
        return entry is not None

    def any_free_to_go(self) -> bool:
        return bool(self._limited or self._to_sign)

    def any_held_back(self) -> bool:
        return any(line.waiting for line in self._lines.values())

    def take(self, now: float) -> list[Waiting]:
        """Those of one step."""
        taken = _first(self._limited, _MOST_FRESH) + _first(self._to_sign, _SIGNED_PER_STEP)
        share = math.ceil(_MOST_FRESH / max(1, len(self._lines)))
        for team_id, line in list(self._lines.items()):
            self._age(line, now)
            going = _first(line.waiting, share - len(line.fresh))
            line.fresh += [(attempt.fence_token, now, now) for attempt, _ in going]
            taken += going
            if not line.fresh:
                del self._lines[team_id]
        return taken

    def _age(self, line: _Line, now: float) -> None:
        fresh = []
        since = now - (_FRESH_FOR_S if line.worth_waiting else _UNPROVEN_FRESH_FOR_S)
        for token, left_at, seen_at in line.fresh:
            if now < left_at + _OPENING_FOR_S and self._is_opening(token):
                fresh.append((token, left_at, now))
            elif token not in self._active:
                line.worth_waiting = True
            elif seen_at > since:
                fresh.append((token, left_at, seen_at))
        line.fresh = fresh

    def _line_of(self, attempt: Attempt) -> deque[Waiting]:
        """By the stored text, which is quicker than parsing it. A wrong guess only costs time."""
        if attempt.limited:  # behind a herd, its evenly spaced starts would leave in a bunch
            return self._limited
        if '"auth":{"type":"oidc"' in attempt.target_json:
            return self._to_sign
        line = self._lines[attempt.team_id]
        line.worth_waiting = line.worth_waiting or '"url":"https:' in attempt.target_json
        return line.waiting


def _first(line: deque[Waiting], most: int) -> list[Waiting]:
    return [line.popleft() for _ in range(min(len(line), most))]
