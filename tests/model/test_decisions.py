from datetime import UTC, datetime
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickwell.model.deadline import Standing, why_late
from tickwell.model.fairness import Share, divide_slots
from tickwell.model.retries import Tries, sequel
from tickwell.model.run import Result, WaitingFor

NOW = datetime(2030, 1, 1, tzinfo=UTC)
standings = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 12), st.integers(1, 4)), max_size=6
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 30), standings)
def test_each_slot_goes_to_the_team_furthest_below_its_share(free, standings):
    teams = [Share(number, *standing, NOW) for number, standing in enumerate(standings)]
    granted = divide_slots(free, teams)
    after = {team.team_id: team.running + granted.get(team.team_id, 0) for team in teams}
    assert sum(granted.values()) == min(free, sum(max(0, t.cap - t.running) for t in teams))
    for team in (team for team in teams if team.team_id in granted):
        assert after[team.team_id] <= team.cap
        for other in (other for other in teams if after[other.team_id] < other.cap):
            assert (after[team.team_id] - 1) / team.weight <= after[other.team_id] / other.weight


@pytest.mark.parametrize(
    ("failures", "chance", "retry_after_s", "wait_s"),
    [
        (0, 0, 0, 10),
        (2, 0, 0, 40),
        (2, 1, 0, 50),
        (0, 0, 90, 90),
        (2, 0, 1, 40),
        (99, 1, 1e9, 3600),
    ],
)
def test_backoff_doubles_with_jitter_and_retry_after_only_lengthens_it(
    failures, chance, retry_after_s, wait_s
):
    result = Result("failed", retry_after_s=retry_after_s)
    assert sequel(Tries(failures, 0, 100, 10, None), result, chance=chance).wait_s == wait_s


def test_a_run_handed_back_by_a_stopping_worker_is_charged_nothing():
    then = sequel(Tries(0, 9, 0, 10, None), Result("lost", handed_back=True), chance=0)
    assert (then.state, then.failures, then.lost_leases, then.wait_s) == ("open", 0, 9, 0)


def test_a_missed_deadline_has_its_own_words_for_whatever_a_run_can_wait_for():
    causes = get_args(WaitingFor)
    assert len({why_late(Standing("queued", 0, None, cause)) for cause in causes}) == len(causes)
