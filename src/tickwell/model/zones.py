"""Time zones, and what becomes of a wall-clock time when the clocks change."""

from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from tickwell.model.errors import Invalid

SECOND = timedelta(seconds=1)


def find_zone(name: str) -> ZoneInfo:
    """The IANA zone of this name, in any letter case. Its `key` is the proper spelling."""
    if proper := _names().get(name.strip().lower()):
        return ZoneInfo(proper)
    nearest = _nearest(name[:64])
    mend = f"did you mean {nearest}?" if nearest else "use an IANA name such as Europe/Berlin"
    raise Invalid(f"unknown time zone {name[:64]!r}: {mend}", field="tz")


def wall_time(instant: datetime, zone: ZoneInfo) -> datetime:
    """What the clocks show at an instant. `fold` is 1 on the second pass of a repeated time."""
    return instant.astimezone(zone).replace(tzinfo=None)


def readings(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """A wall time in UTC, by the offset before a clock change and by the offset after it.

    The two are equal on an ordinary day, in order for a time that occurs twice, and out of order
    for one that the clocks jump over.
    """
    return (
        wall.replace(tzinfo=zone, fold=0).astimezone(UTC),
        wall.replace(tzinfo=zone, fold=1).astimezone(UTC),
    )


def change_between(one: datetime, other: datetime, zone: ZoneInfo) -> datetime:
    """The first second of the new offset, given a whole second on each side of a clock change."""
    before, after = sorted((one, other))
    old = before.astimezone(zone).utcoffset()
    while after - before > SECOND:
        middle = before + (after - before) // SECOND // 2 * SECOND
        if middle.astimezone(zone).utcoffset() == old:
            before = middle
        else:
            after = middle
    return after


@cache
def _names() -> dict[str, str]:
    # The package's list, not the machine's: that one has oddities such as "localtime", and
    # every process must accept the same names.
    listed = files("tzdata").joinpath("zones").read_text().split()
    return {name.lower(): name for name in listed if name != "Factory"}


_ABBREVIATIONS = {
    "pst": "America/Los_Angeles",
    "pdt": "America/Los_Angeles",
    "mdt": "America/Denver",
    "cst": "America/Chicago",
    "cdt": "America/Chicago",
    "edt": "America/New_York",
    "bst": "Europe/London",
    "cest": "Europe/Berlin",
    "ist": "Asia/Kolkata",
    "jst": "Asia/Tokyo",
    "aest": "Australia/Sydney",
}


def _nearest(name: str) -> str | None:
    wanted = name.strip().lower().replace(" ", "_")
    if "+" in wanted or wanted[-1:].isdigit():
        # The nearest to UTC+2 would be Etc/GMT+2, which is two hours *behind* UTC.
        return None
    cities = {lower.rpartition("/")[2]: proper for lower, proper in reversed(_names().items())}
    known = cities | _ABBREVIATIONS | _names()
    matches = get_close_matches(wanted, known, n=1, cutoff=0.75)
    return known[matches[0]] if matches else None
