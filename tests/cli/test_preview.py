"""No server is set up for any of these."""

import pytest


def test_a_schedule_is_said_in_words_with_its_ticks_in_its_zone(tickwell):
    shown = tickwell("preview '0 9 * * 7' --tz europe/berlin --after 2030-01-01 -n 2").out
    words, first, second = shown.splitlines()
    assert "Sunday" in words
    assert first.startswith("Sun 2030-01-06 09:00:00 CET") and "2030-01-13" in second


def test_json_has_the_shape_of_the_apis_answer(tickwell):
    found = tickwell("preview '*/7 * * * *' --after 2030-01-01 --count 1 --json").json
    assert found.keys() == {"next", "description", "warnings"}
    assert found["next"] == ["2030-01-01T00:07:00Z"] and "uneven" in found["warnings"][0]


def test_a_hashed_schedule_asks_for_the_name(tickwell):
    assert "--name" in tickwell("preview daily").err
    assert tickwell("preview daily --name report").err == ""
    assert tickwell("preview '0 0 * * THU'").err == ""


@pytest.mark.parametrize(
    "line, cause",
    [("'61 * * * *'", "minute"), ("'0 0 30 2 *'", "never"), ("@daily --tz Berln", "Europe/Berlin")],
)
def test_a_wrong_schedule_fails_with_its_cause(tickwell, line, cause):
    assert cause in tickwell(f"preview {line}", status=1).err


@pytest.mark.parametrize("command", ["preview", "jobs create a --command true --schedule"])
def test_an_unquoted_schedule_is_told_to_use_quotes(tickwell, command):
    assert "in quotes" in tickwell(f"{command} 0 9 README.md src README.md src", status=2).err
