"""The wall-clock times that a cron expression matches. Zones are no concern of this file."""

import calendar
from datetime import date, datetime
from typing import cast

from cronsim import CronSim
from cronsim.cronsim import Field

from tickwell.model.schedule.fields import parse_field


class Pattern:
    """Six cron fields, parsed. Shared between jobs, so never changed."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields = fields
        parsed = [parse_field(field, text) for field, text in zip(Field, fields, strict=True)]
        self.seconds, self.minutes, self.hours, self.days, self.months = (
            cast(set[int], values.listed) for values in parsed[: Field.DOW]
        )
        self.weekdays = parsed[Field.DOW].listed
        self.nearest_weekdays = parsed[Field.DAY].nearest_weekdays
        starred = [text.startswith(("*", "?")) for text in fields]
        self.needs_both_days = starred[Field.DAY] or starred[Field.DOW]
        self.has_fixed_time = not (starred[Field.MINUTE] or starred[Field.HOUR])

    def first_from(self, wall: datetime) -> datetime | None:
        """The first match at or after a whole second, if there is one within fifty years."""
        return _Search(self, wall, 1).find()

    def last_until(self, wall: datetime) -> datetime | None:
        """The last match at or before a whole second, if there is one within fifty years."""
        return _Search(self, wall, -1).find()


class _Search(CronSim):
    """cronsim's search on naive times, taught 15W."""

    def __init__(self, pattern: Pattern, start: datetime, direction: int) -> None:
        # CronSim's own constructor would parse the text again, at many times the cost of a search.
        self.dt, self.tick_direction, self.fixup_tz = start, direction, None
        self.seconds, self.minutes, self.hours = pattern.seconds, pattern.minutes, pattern.hours
        self.days, self.months, self.weekdays = pattern.days, pattern.months, pattern.weekdays
        self.day_and = pattern.needs_both_days
        self.nearest_weekdays = pattern.nearest_weekdays

    def find(self) -> datetime | None:
        try:
            if self.tick_direction > 0:
                self.advance()
            else:
                self.reverse()
        except StopIteration:
            return None
        return self.dt

    def match_dom(self, d: date) -> bool:
        return super().match_dom(d) or any(
            d.day == _nearest_weekday(d.year, d.month, day) for day in self.nearest_weekdays
        )


def _nearest_weekday(year: int, month: int, day: int) -> int | None:
    """The Monday to Friday nearest to a day, within its month. None if the month is too short."""
    _, last = calendar.monthrange(year, month)
    if day > last:
        return None
    match calendar.weekday(year, month, day):
        case calendar.SATURDAY:
            return day - 1 if day > 1 else day + 2
        case calendar.SUNDAY:
            return day + 1 if day < last else day - 2
        case _:
            return day
