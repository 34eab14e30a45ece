"""How many requests each token may make of this process."""

from collections import Counter


class RateLimit:
    """Counts by the second, so it remembers only the tokens that are active."""

    def __init__(self, per_second: int) -> None:
        self.per_second = per_second
        self._second = 0
        self._counts: Counter[str] = Counter()

    def admits(self, token_id: str, now: float) -> bool:
        if int(now) != self._second:
            self._second = int(now)
            self._counts.clear()
        self._counts[token_id] += 1
        return self._counts[token_id] <= self.per_second
