"""How many workers `serve --workers MIN:MAX` runs."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Self

from tickwell.model.errors import Invalid

MOST_WORKERS = 32
SHRINK_AFTER_S = 60


@dataclass(frozen=True)
class WorkerRange:
    least: int
    most: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", text)):
            raise Invalid(f"--workers takes a number or MIN:MAX, such as 2 or 1:8, not {text!r}")
        least, most = int(parts[1]), int(parts[2] or parts[1])
        if least > most:
            raise Invalid(f"--workers {text}: MIN is more than MAX")
        if most > MOST_WORKERS:
            raise Invalid(
                f"--workers {text}: `serve` runs at most {MOST_WORKERS}; "
                "start more with `tickwell worker`"
            )
        return cls(least, most)


class Scaler:
    """Grows at once, and shrinks only to the most that was wanted in the last minute."""

    def __init__(self, bounds: WorkerRange) -> None:
        self._bounds = bounds
        self._wishes: deque[tuple[float, int]] = deque()

    def size(self, wanted: int, now: float) -> int:
        self._wishes.append((now, wanted))
        while self._wishes[0][0] < now - SHRINK_AFTER_S:
            self._wishes.popleft()
        peak = max(wish for _, wish in self._wishes)
        return min(max(peak, self._bounds.least), self._bounds.most)
