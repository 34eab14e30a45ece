from datetime import UTC, datetime, timedelta

import pytest

from tickwell.model.errors import Invalid
from tickwell.model.times import parse_duration, parse_instant

NOW = datetime(2027, 1, 5, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("0.5", 0.5),
        ("2h", 7200),
        ("1H 30m", 5400),
        ("10 minutes", 600),
        ("1.5d", 129_600),
    ],
)
def test_a_duration_is_read_as_typed(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "h", "-5m", "1h30", "1 2s", "5 months", "1,5h", "nan", "5ms"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(Invalid, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("2027-01-05 09:00", 0),
        (" 2027-01-05 9:00:00 ", 0),
        ("2027-01-05t08:00z", 0),
        ("2027-01-05 08:00 UTC", 0),
        ("2027-01-05T03:30:00.000-0430", 0),
        ("2027-01-05", -9 * 60),
        ("now", 0),
        ("In 10m", 10),
        ("2h ago", -120),
    ],
)
def test_an_instant_is_read_as_typed(text, minutes):
    assert parse_instant(text, "Europe/Berlin", now=NOW) == NOW + timedelta(minutes=minutes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2027-03-28 02:30", "does not exist in Europe/Berlin"),
        ("2027-10-31 02:30", r"occurs twice.*02:30:00\+02:00 for the first.*02:30:00\+01:00"),
        ("2027-02-30 09:00", "impossible date"),
        ("2027-01-05T09:00+25:00", "impossible"),
        ("01/02/2027 09:00", "write it like 2027-01-05 09:00"),
        ("0001-01-01T00:00+10:00", "year"),
        ("9999-12-31T23:59:59Z", "year"),
        ("2999-12-31T23:00-05:00", "year"),
    ],
)
def test_a_doubtful_instant_is_refused_with_the_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse_instant(text, "Europe/Berlin", now=NOW)
