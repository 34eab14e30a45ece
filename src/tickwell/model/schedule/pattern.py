"""The wall-clock times that a cron expression matches. Zones are no concern of this file."""

import calendar
from datetime import date, datetime, timedelta
from typing import cast

from cronsim import CronSim
from cronsim.cronsim import Field

from tickwell.model.schedule.fields import parse_field

_FIELDS = tuple(Field)
# Which days of a month match depends only on its length and on the weekday that it starts with,
# and every pair of those occurs within 28 years.
_MONTH_SHAPES = {
    month: {calendar.monthrange(year, month): (year, month) for year in range(2001, 2029)}
    for month in range(1, 13)
}


class Pattern:
    """Six cron fields, parsed. Shared between jobs, so never changed."""

    def __init__(self, fields: tuple[str, ...]) -> None:
        self.fields = fields
        seconds, minutes, hours, days, months, weekdays = map(parse_field, _FIELDS, fields)
        self.seconds, self.minutes, self.hours, self.days, self.months = cast(
            "list[set[int]]", [values.listed for values in (seconds, minutes, hours, days, months)]
        )
        self.weekdays, self.nearest_weekdays = weekdays.listed, days.nearest_weekdays
        _, minute, hour, day, _, weekday = (text[0] in "*?" for text in fields)
        self.needs_both_days = day or weekday
        self.has_fixed_time = not (minute or hour)

    def matches_some_date(self) -> bool:
        shapes: dict[tuple[int, int], tuple[int, int]] = {}
        for month in self.months:
            shapes.update(_MONTH_SHAPES[month].items())
        search = _Search(self, datetime.min, 1)  # noqa: DTZ901
        return any(
            search.match_day(date(year, month, day))
            for (_, length), (year, month) in shapes.items()
            for day in range(1, length + 1)
        )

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

    def advance_hour(self) -> bool:
        """In one jump, where cronsim goes hour by hour for the sake of zones."""
        hour = self.dt.hour
        if hour in self.hours:
            return False
        ahead = min((later for later in self.hours if later > hour), default=24) - hour
        self.dt += timedelta(seconds=ahead * 3600 - self.dt.minute * 60 - self.dt.second)
        return True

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
