"""A cron pattern in a time zone: the two rules for clock changes.

A job with a fixed hour and minute fires when the clocks first reach or pass its time: at the end
of a gap, and on the first pass of a repeated hour. Any other job fires whenever the clocks show a
matching time: never in a gap, and on both passes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from tickwell.model.schedule.pattern import Pattern
from tickwell.model.schedule.words import describe
from tickwell.model.times import round_up
from tickwell.model.zones import SECOND, change_between, readings, wall_time

_HORIZON = timedelta(days=50 * 366)


@dataclass(frozen=True, slots=True, eq=False)
class Cron(ABC):
    pattern: Pattern
    zone: ZoneInfo

    def next_after(self, instant: datetime) -> datetime | None:
        """The first tick strictly after the instant."""
        return _next_after(self, instant.astimezone(UTC).replace(microsecond=0))

    def previous_before(self, instant: datetime) -> datetime | None:
        """The last tick strictly before the instant."""
        try:
            return self.last_until(round_up(instant.astimezone(UTC)) - SECOND)
        except OverflowError:
            return None

    def count_between(self, first: datetime, last: datetime, limit: int) -> int:
        """How many ticks lie from `first` to `last`, both included, counting up to `limit`."""
        first, last = first.astimezone(UTC), last.astimezone(UTC)
        return _count_between(self, round_up(first), last.replace(microsecond=0), limit)

    def describe(self) -> str:
        return describe(self.pattern)

    @abstractmethod
    def first_from(self, start: datetime) -> datetime | None:
        """The first tick at or after a whole second."""

    @abstractmethod
    def last_until(self, end: datetime) -> datetime | None:
        """The last tick at or before a whole second."""


class FixedTimeCron(Cron):
    def first_from(self, start: datetime) -> datetime | None:
        return self._reached(self.pattern.first_from(self._furthest(start - SECOND) + SECOND))

    def last_until(self, end: datetime) -> datetime | None:
        return self._reached(self.pattern.last_until(self._furthest(end)))

    def _furthest(self, instant: datetime) -> datetime:
        """The latest time that the clocks have shown by this instant."""
        wall = wall_time(instant, self.zone)
        if wall.fold:
            change = change_between(*readings(wall, self.zone), self.zone)
            return wall_time(change - SECOND, self.zone)
        return wall

    def _reached(self, wall: datetime | None) -> datetime | None:
        """When the clocks first reach or pass this time."""
        if wall is None:
            return None
        first, second = readings(wall, self.zone)
        return first if first <= second else change_between(first, second, self.zone)


class ElapsedTimeCron(Cron):
    def first_from(self, start: datetime) -> datetime | None:
        give_up = start + _HORIZON
        while start < give_up:
            wall = wall_time(start, self.zone)
            match = self.pattern.first_from(wall)
            if match is None:
                return None
            _, again = readings(wall, self.zone)
            if again > start:
                # The clocks are about to go back, and then earlier times can match too.
                change = change_between(start, again, self.zone)
                if (tick := start + (match - wall)) < change:
                    return tick
                start = change
                continue
            first, second = readings(match, self.zone)
            if first <= second:
                return first if first >= start else second
            start = change_between(first, second, self.zone)
        return None

    def last_until(self, end: datetime) -> datetime | None:
        give_up = end - _HORIZON
        while end > give_up:
            wall = wall_time(end, self.zone)
            match = self.pattern.last_until(wall)
            if match is None:
                return None
            if wall.fold:
                # The clocks have just gone back, and before that later times could match too.
                change = change_between(*readings(wall, self.zone), self.zone)
                if (tick := end - (wall - match)) >= change:
                    return tick
                end = change - SECOND
                continue
            first, second = readings(match, self.zone)
            if first <= second:
                return second if second <= end else first
            end = change_between(first, second, self.zone) - SECOND
        return None


# Jobs that share a schedule fall due together, so they ask the same questions.
@lru_cache(maxsize=32_768)
def _next_after(cron: Cron, second: datetime) -> datetime | None:
    try:
        return cron.first_from(second + SECOND)
    except OverflowError:
        return None


@lru_cache(maxsize=4096)
def _count_between(cron: Cron, first: datetime, last: datetime, limit: int) -> int:
    count = 0
    while count < limit and (tick := cron.first_from(first)) and tick <= last:
        count += 1
        first = tick + SECOND
    return count
