from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tickwell.model.errors import Invalid
from tickwell.model.schedule import find_zone, parse_schedule, preview, seed_for

NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def ticks(text, count=20, **options):
    return preview(parse_schedule(text, **options), NEW_YEAR, count).next


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0 0 * * 7", "0 0 * * 0"),
        ("0 0 * * MON-SUN", "0 0 * * *"),
        ("0 0 * * fri-sun", "0 0 * * 0,5,6"),
        ("0 0 * * SUN-SUN", "@weekly"),
        ("0 0 * * FRIL", "0 0 * * 5L"),
        ("0 0 * * 7#2", "0 0 * * sun#2"),
        ("0 0 * march Monday-Thursday", "0 0 * 3 1-4"),
        ("5/20 * * * *", "5,25,45 * * * *"),
        ("@MIDNIGHT", "0 0 0 ? * *"),
        ("@annually", "0 0 1 1 *"),
    ],
)
def test_other_spellings_mean_the_same(one, other):
    assert ticks(one) == ticks(other)


def test_the_weekday_nearest_a_saturday_the_first_stays_in_its_month():
    assert ticks("0 0 1W 5 *", 1) == [datetime(2027, 5, 3, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("61 * * * *", "minute field, 61 is out of range; use 0-59"),
        ("0 24 * * *", "hour field"),
        ("0 0 0 * *", "day-of-month field"),
        ("0 0 32W * *", "day-of-month field"),
        ("0 0 L/2 * *", "day-of-month field, cannot read"),
        ("0 0 * * FRI-MON", "write 5-6,0-1"),
        ("0 22-2 * * *", "write 22-23,0-2"),
        ("٣ * * * *", "minute field"),
        ("H(50-10) * * * *", "backwards"),
        ("H(0-60) * * * *", "out of range"),
        ("H/0 * * * *", "step"),
        ("0 0 H(28-31) 2 *", "never comes"),
        ("0 0 */31 * 1#3", "never fire"),
        ("* * * *", "this has 4"),
        ("@dayly", "did you mean @daily"),
        ("@daily 09:00", "takes nothing after it"),
        ("@reboot", "run_at"),
        ("CRON_TZ=UTC 0 0 * * *", "in tz"),
        ("@every 90", "unit"),
        ("@every 0s", "at least 1s"),
        ("@every 1.5s", "whole number"),
        ("@every -5m", "not a duration"),
        ("@every 999999999999d", "100 years"),
        ("0" * 250 + " * * * *", "256"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        parse_schedule(text)


def test_a_date_that_comes_once_in_decades_is_found():
    assert [tick.year for tick in ticks("0 0 29 2 */7", 4)] == [2032, 2060, 2088, 2128]


def test_a_schedule_that_always_falls_in_a_gap_is_refused_in_that_zone_only():
    assert ticks("*/30 2 * 3 0#2", 1, tz="Europe/Berlin")
    with pytest.raises(Invalid, match="always jump over"):
        parse_schedule("*/30 2 * 3 0#2", "America/New_York")


TERMS = "* ? , - / # ( ) L W H LW 0 1 5 7 29 31 60 MON SUN FEB H(1-3) */2 é".split()  # noqa: SIM905
FIELDS = st.just("*") | st.lists(st.sampled_from(TERMS), min_size=1, max_size=3).map("".join)


@settings(
    max_examples=500, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.integers(0, 5), FIELDS, st.sampled_from(["0 0 0 * * *", "* * * 1 2 MON", "5 */7 3 * * 5L"])
)
def test_any_field_is_either_refused_or_fires_and_has_words(position, field, around):
    fields = around.split()
    fields[position] = field
    try:
        schedule = parse_schedule(" ".join(fields), "Europe/Berlin")
    except Invalid:
        return
    shown = preview(schedule, NEW_YEAR, 1)
    assert shown.next
    assert shown.description.startswith(("At ", "Every "))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("hourly", "2027-01-01T00:28:27Z"),
        ("daily", "2027-01-01T10:28:27Z"),
        ("weekly", "2027-01-02T10:28:27Z"),
        ("monthly", "2027-01-06T10:28:27Z"),
        ("H H * * *", "2027-01-01T10:28:00Z"),
        ("H/15 * * * *", "2027-01-01T00:13:00Z"),
        ("0 H(9-17) * * *", "2027-01-01T13:00:00Z"),
    ],
)
def test_hashed_times_are_frozen_for_good(text, first):
    seed = seed_for("shop", "daily-report", "job_0000000000000401")
    assert ticks(text, 1, seed=seed) == [datetime.fromisoformat(first)]


def test_a_job_is_hashed_by_team_and_name_or_else_by_id():
    assert seed_for("a", "b", "job_1") == seed_for("a", "b", "job_2") != seed_for("c", "b", "job_1")
    assert seed_for("a", None, "job_1") == "job_1"


def test_hashed_schedules_spread_over_their_whole_range_and_no_further():
    def firsts(text):
        return [parse_schedule(text, seed=str(n)).next_after(NEW_YEAR - SECOND) for n in range(600)]

    assert {tick.minute for tick in firsts("hourly")} == set(range(60))
    assert {tick.weekday() for tick in firsts("weekly")} == set(range(7))
    assert {tick.day for tick in firsts("monthly")} == set(range(1, 29))
    assert {tick.minute for tick in firsts("H(20-39)/10 * * * *")} == set(range(20, 30))


def test_jobs_with_one_schedule_share_one_parse():
    one = parse_schedule("*/5 * * * *", seed="a", anchor=NEW_YEAR)
    assert one is parse_schedule("*/5 * * * *", seed="b", anchor=NEW_YEAR + SECOND)


def test_an_interval_counts_from_its_anchor_whenever_it_is_asked():
    weekly = parse_schedule("@every 7d", "Europe/Berlin", anchor=NEW_YEAR + SECOND / 2)
    week = timedelta(days=7)

    assert weekly.next_after(NEW_YEAR - 9 * week) == NEW_YEAR
    assert weekly.next_after(NEW_YEAR) == NEW_YEAR + week
    assert weekly.next_after(NEW_YEAR + 20.5 * week) == NEW_YEAR + 21 * week
    assert weekly.previous_before(NEW_YEAR + week) == NEW_YEAR
    assert weekly.previous_before(NEW_YEAR) is None
    assert weekly.count_between(NEW_YEAR - week, NEW_YEAR + 2 * week, 99) == 3
    assert weekly.count_between(NEW_YEAR + week, NEW_YEAR, 99) == 0


@pytest.mark.parametrize("text", ["* * * * * *", "@every 1s"])
def test_a_year_of_seconds_is_counted_only_up_to_the_limit(text):
    schedule = parse_schedule(text, "Europe/Berlin")
    assert schedule.count_between(NEW_YEAR, NEW_YEAR + timedelta(days=365), 10_001) == 10_001


@pytest.mark.parametrize("text", ["@yearly", "* * 1 1 *", "@every 400d"])
def test_the_end_of_the_calendar_is_the_end_of_the_ticks(text):
    last = datetime(9999, 12, 31, 12, tzinfo=UTC)
    assert preview(parse_schedule(text, "Europe/Berlin"), last, 3).next == []


def test_an_instant_may_come_in_any_zone():
    second_pass = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    tick = parse_schedule("* * * * *").next_after(second_pass)
    assert (tick, tick.tzinfo) == (datetime(2026, 10, 25, 1, 31, tzinfo=UTC), UTC)


def test_a_zone_is_found_in_any_letter_case():
    assert find_zone("america/NEW_york").key == "America/New_York"


@pytest.mark.parametrize(
    ("name", "mend"),
    [
        ("Europe/Berln", "Europe/Berlin"),
        ("New York", "America/New_York"),
        ("PST", "America/Los_Angeles"),
        ("GMT+2", "IANA name"),
        ("../../etc/passwd", "IANA name"),
        ("localtime", "IANA name"),
        ("", "IANA name"),
    ],
)
def test_an_unknown_zone_is_refused_with_the_nearest(name, mend):
    with pytest.raises(Invalid, match=mend):
        find_zone(name)
