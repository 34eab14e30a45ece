from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tickwell.console import charts, words
from tickwell.console.charts import Period, Series

START = datetime(2030, 10, 26, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.mark.parametrize("highest", [0, 0.004, 0.7, 3, 41, 999, 86_401, 7e5, 3e9])
def test_a_scale_holds_its_highest_value_without_dwarfing_it(highest):
    for scale in (charts.count_scale(highest), charts.seconds_scale(highest)):
        assert highest <= scale.top <= max(2 * highest, 2)


def test_one_failure_among_a_million_still_shows():
    series = [Series("ok", "good", [1_000_000]), Series("dead", "bad", [1])]
    below, above = charts.stacked_bars(Period(START, HOUR, 1, UTC), series).bars
    assert above.height >= 1 and above.y + above.height == pytest.approx(below.y)


def test_a_curve_breaks_where_nothing_was_measured():
    series = [Series("p99", "accent", [1, 2, None, 0])]
    (curve,) = charts.curves(Period(START, HOUR, 4, UTC), series, charts.seconds_scale).curves
    joined, alone = curve.line.split("M")[1:]
    assert (joined, alone) == ("12.50 50.00L37.50 0.00", "75.00 100.00L100.00 100.00")


def test_labels_keep_to_the_viewers_clock_when_it_changes():
    labels = Period(START, HOUR, 24, ZoneInfo("Europe/Berlin")).labels()
    hours_in = {label.text: round(label.at * 24 / 100) for label in labels}
    assert hours_in == {"16:00": 2, "20:00": 6, "Sun 27": 10, "04:00": 15, "08:00": 19, "12:00": 23}


def test_durations_and_shares_round_without_misleading():
    lengths = [0, 0.042, 0.9999, 59.99, 7500, 90_000]
    said = ["0 s", "42 ms", "1 s", "1 min", "2 h 5 min", "1 d 1 h"]
    assert list(map(words.seconds, lengths)) == said
    assert words.share(99_999, 100_000) == "99.9%"
