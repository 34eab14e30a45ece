"""A cron pattern in plain English. It is worded from the values, so it says what will happen."""

from collections.abc import Callable, Iterable
from itertools import groupby, pairwise

from cronsim import CronSim

from tickwell.model.schedule.pattern import Pattern

# Not the calendar module's names: those follow the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", CronSim.LAST: "last"}
_MOST_TIMES_LISTED = 6


def describe(pattern: Pattern) -> str:
    times, dates = _times(pattern), _dates(pattern)
    if times.startswith("at ") and (not dates or dates.startswith("in ")):
        times += " every day"
    # "At 09:00, Monday to Friday"
    sentence = f"{times}{',' if dates[:1].isupper() else ''} {dates}".strip()
    return sentence[0].upper() + sentence[1:]


def join(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def _times(pattern: Pattern) -> str:
    seconds, minutes, hours = map(sorted, (pattern.seconds, pattern.minutes, pattern.hours))

    def clock(hour: int, minute: int, second: int) -> str:
        return f"{hour:02}:{minute:02}" + (f":{second:02}" if seconds != [0] else "")

    def window(first: int, last: int) -> str:
        start, end = clock(first, minutes[0], seconds[0]), clock(last, minutes[-1], seconds[-1])
        return start if start == end else f"from {start} to {end}"

    hour_step = _cycle(hours, 24)
    once_an_hour = len(minutes) == len(seconds) == 1
    few = len(hours) * len(minutes) * len(seconds) <= _MOST_TIMES_LISTED
    if few and not (hour_step and len(hours) > 3):
        return "at " + join(clock(h, m, s) for h in hours for m in minutes for s in seconds)
    if once_an_hour:
        if hour_step == 1:
            return _within_hour(minutes, seconds)
        if step := _step(hours):
            if hours[0] == minutes[0] == seconds[0] == 0 and hour_step:
                return _every(step, "hour")
            return f"{_every(step, 'hour')} {window(hours[0], hours[-1])}"
        return "at " + join(clock(hour, minutes[0], seconds[0]) for hour in hours)
    within = _within_hour(minutes, seconds)
    if hour_step == 1:
        return within
    if len(_runs(hours)) > 2:
        return f"{within} during {_numbered('hour', hours)}"
    return f"{within} {join(window(run[0], run[-1]) for run in _runs(hours))}"


def _within_hour(minutes: list[int], seconds: list[int]) -> str:
    if len(seconds) == 1:
        which = _recurring(minutes, "minute", "hour")
        if seconds == [0]:
            return "every hour" if minutes == [0] else which
        if len(minutes) == 1:
            return (
                f"every hour at {_count(minutes[0], 'minute')} {_count(seconds[0], 'second')} past"
            )
        return f"{which} at second {seconds[0]}"
    which = _recurring(seconds, "second", "minute")
    if len(minutes) == 60:
        return which
    if not _is_round(seconds):
        which = f"every hour at {_numbered('second', seconds)} of"
        return f"{which} {_numbered('minute', minutes)}"
    return f"{which} during {_numbered('minute', minutes)} of the hour"


def _recurring(values: list[int], unit: str, whole: str) -> str:
    if _is_round(values):
        return _every(values[1], unit)
    return f"every {whole} at {_numbered(unit, values)}"


def _dates(pattern: Pattern) -> str:
    days, weekdays = _days_of_month(pattern), _days_of_week(pattern)
    if not pattern.needs_both_days and not (days and weekdays):
        days = weekdays = ""  # Either may match, and one of them always does.
    months = _listed(sorted(pattern.months), lambda month: _MONTHS[month - 1])
    every_month = len(pattern.months) == 12
    of_months = "of every month" if every_month else f"of {months}"
    in_months = "" if every_month else f" in {months}"
    if not days:
        if not weekdays:
            return in_months.strip()
        by_position = any(isinstance(day, tuple) for day in pattern.weekdays)
        if by_position and all(isinstance(day, tuple) for day in pattern.weekdays):
            return f"on {weekdays} {of_months}"
        if by_position:
            return f"on {weekdays} of the month{in_months}"
        return f"{'' if ' to ' in weekdays else 'on '}{weekdays}{in_months}"
    if not weekdays:
        return f"on {days} {of_months}"
    either = weekdays.replace(" and ", " or ")
    if pattern.needs_both_days:
        return f"on {days} {of_months}, but only if that is {either}"
    return (
        f"on {days} {of_months}, or on {'any ' if either[0].isupper() else ''}{either}{in_months}"
    )


def _days_of_month(pattern: Pattern) -> str:
    """Empty if every day matches."""
    plain = sorted(day for day in pattern.days if day > 0)
    if len(plain) == 31:
        return ""
    parts = []
    if plain == list(range(1, 32, 2)):
        parts.append("odd-numbered days")
    elif plain == list(range(2, 32, 2)):
        parts.append("even-numbered days")
    elif plain:
        parts.append(f"the {_listed(plain, ordinal)}")
    parts += [f"the weekday nearest the {ordinal(n)}" for n in sorted(pattern.nearest_weekdays)]
    if CronSim.LAST_WEEKDAY in pattern.days:
        parts.append("the last weekday")
    if CronSim.LAST in pattern.days:
        parts.append("the last day")
    return join(parts)


def _days_of_week(pattern: Pattern) -> str:
    """Empty if every day matches."""
    plain = sorted({(day - 1) % 7 for day in pattern.weekdays if isinstance(day, int)})
    if len(plain) == 7:
        return ""
    parts = [_listed(plain, _WEEKDAYS.__getitem__)] if plain else []
    positions = [day for day in pattern.weekdays if isinstance(day, tuple)]
    for day, nth in sorted(positions, key=lambda position: (abs(position[1]), position[0])):
        parts.append(f"the {_NTH[nth]} {_WEEKDAYS[day - 1]}")
    return join(parts)


def ordinal(number: int) -> str:
    suffix = "th" if 11 <= number <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def _every(step: int, unit: str) -> str:
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _count(number: int, unit: str) -> str:
    return f"{number} {unit}{'' if number == 1 else 's'}"


def _numbered(unit: str, values: list[int]) -> str:
    if len(values) > 10 and (step := _step(values)) and step > 1:
        return f"{unit}s {values[0]}, {values[1]}, {values[2]} and so on to {values[-1]}"
    return f"{unit}{'s' if len(values) > 1 else ''} {_listed(values, str)}"


def _listed(values: list[int], name: Callable[[int], str]) -> str:
    """Such as "1 to 5, 8 and 9"."""
    parts: list[str] = []
    for run in _runs(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return join(parts)


def _runs(values: list[int]) -> list[list[int]]:
    groups = groupby(enumerate(values), key=lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def _step(values: list[int]) -> int | None:
    """The distance between neighbours, if it is always the same."""
    gaps = {later - earlier for earlier, later in pairwise(values)}
    return gaps.pop() if len(gaps) == 1 else None


def _cycle(values: list[int], length: int) -> int | None:
    """The step, if it also holds from the last value round to the first."""
    step = _step(values)
    return step if step and step * len(values) == length else None


def _is_round(values: list[int]) -> bool:
    return values[0] == 0 and _cycle(values, 60) is not None
