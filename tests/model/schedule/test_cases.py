"""Known answers. cases.jsonl was worked out by a brute-force walk, not by a cron library."""

import json
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from tickwell.model.errors import Invalid
from tickwell.model.schedule import parse_schedule

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").open()]


@pytest.mark.parametrize("case", [c for c in CASES if "next" in c], ids=lambda case: case["why"])
def test_ticks_match_the_known_answers_in_both_directions(case):
    schedule = parse_schedule(case["schedule"], case["tz"])
    after, *ticks = map(datetime.fromisoformat, [case["after"], *case["next"]])

    assert [schedule.next_after(t) for t in [after, *ticks[:-1]]] == ticks
    assert all(schedule.previous_before(later) == earlier for earlier, later in pairwise(ticks))
    assert schedule.previous_before(ticks[0]) <= after
    assert schedule.previous_before(ticks[0] + timedelta.resolution) == ticks[0]
    assert schedule.count_between(ticks[0], ticks[-1], 100) == len(ticks)


@pytest.mark.parametrize("case", [c for c in CASES if "error" in c], ids=lambda case: case["why"])
def test_a_wrong_schedule_is_refused(case):
    with pytest.raises(Invalid) as refusal:
        parse_schedule(case["schedule"])
    assert refusal.value.field == "schedule"
