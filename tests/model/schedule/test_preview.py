from datetime import UTC, datetime

import pytest

from tickwell.model.schedule import parse_schedule, preview

WORDS = {
    "* * * * * *": "Every second",
    "*/5 * * * *": "Every 5 minutes",
    "*/45 * * * *": "Every hour at minutes 0 and 45",
    "1-59/2 * * * *": "Every hour at minutes 1, 3, 5 and so on to 59",
    "@hourly": "Every hour",
    "0 */6 * * *": "Every 6 hours",
    "0 */5 * * *": "At 00:00, 05:00, 10:00, 15:00 and 20:00 every day",
    "30 9-17 * * *": "Every hour from 09:30 to 17:30",
    "*/10 8-18 * * 1-5": "Every 10 minutes from 08:00 to 18:50, Monday to Friday",
    "*/15 9-11,14-16 * * *": "Every 15 minutes from 09:00 to 11:45 and from 14:00 to 16:45",
    "* */2 * * *": "Every minute during hours 0, 2, 4 and so on to 22",
    "*/10 5 * * * *": "Every 10 seconds during minute 5 of the hour",
    "7 12 * * * *": "Every hour at 12 minutes 7 seconds past",
    "30 * * * * *": "Every minute at second 30",
    "0 9 * * MON-FRI": "At 09:00, Monday to Friday",
    "0 14 * * 6,0": "At 14:00 on Saturday and Sunday",
    "5 4 * * 7": "At 04:05 on Sunday",
    "0 9 * 6-8 *": "At 09:00 every day in June to August",
    "0 6 1,15 * 5": "At 06:00 on the 1st and 15th of every month, or on any Friday",
    "0 0 1-31 * 1": "At 00:00 every day",
    "0 0 1-7 * */7": "At 00:00 on the 1st to 7th of every month, but only if that is Sunday",
    "0 9 * * 5#3": "At 09:00 on the third Friday of every month",
    "0 9 * 12 5L": "At 09:00 on the last Friday of December",
    "0 18 LW * *": "At 18:00 on the last weekday of every month",
    "0 9 22W * *": "At 09:00 on the weekday nearest the 22nd of every month",
    "@yearly": "At 00:00 on the 1st of January",
    "@every 90s": "Every 1 minute 30 seconds",
    "@every 60m": "Every hour",
}


@pytest.mark.parametrize("text", WORDS)
def test_a_schedule_is_said_in_words(text):
    assert parse_schedule(text).describe() == WORDS[text]


def warnings(text, tz="UTC"):
    return " ".join(preview(parse_schedule(text, tz), datetime(2027, 1, 1, tzinfo=UTC)).warnings)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("0 9 1-7 * MON", "day of month OR the day of week"),
        ("0 9 */2 * MON", "must both match"),
        ("*/7 * * * *", "uneven. For even gaps, write @every 7m"),
        ("*/90 * * * *", "only once"),
        ("0 0 */3 * *", "starts again each month"),
        ("* 3 * * *", "60 times an hour"),
        ("* 0 3 * * *", "60 times a minute"),
        ("0 0 31 * *", "Not every month has the 31st"),
        ("0 0 29 2 *", "only in leap years"),
        ("0 0 * * 1#5", "no fifth"),
        ("0 0 9 ? * 2", "Quartz"),
        ("30 2 * * *", "2027-03-28 the clocks in Europe/Berlin go forward from 02:00 to 03:00"),
        ("30 2 * * *", "fires once at 03:00"),
        ("30 2 * * *", "fires only the first time"),
        ("*/30 2 * * *", "not made up"),
        ("*/30 2 * * *", "both passes"),
        ("0 9 1 * *", "keeps its local time"),
    ],
)
def test_a_likely_surprise_gets_a_warning(text, warning):
    assert warning in warnings(text, "Europe/Berlin")


@pytest.mark.parametrize("text", ["*/5 * * * *", "0 9 * * MON-FRI", "@daily", "@every 7m"])
def test_an_ordinary_schedule_gets_none(text):
    assert warnings(text, "Europe/Berlin") == ""
