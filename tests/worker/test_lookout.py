"""Surveys that start from the known heads, as they do while a full one is slow."""

import pytest

from tickwell.worker import lookout
from tickwell.worker.lookout import Lookout


@pytest.fixture
async def survey(world, monkeypatch):
    """The priorities of the lanes found. Only the first survey is a full one."""
    monkeypatch.setattr(lookout, "_SLOW_S", 0)
    monkeypatch.setattr(lookout, "_REST_PER_COST", 10**9)
    monkeypatch.setattr(lookout, "_LONGEST_REST_S", 3600)
    watching = Lookout(world.db, "default")

    async def priorities():
        return sorted({lane.priority for lane in await watching.survey(["http"])})

    priorities.lookout = watching
    return priorities


async def test_old_lanes_are_followed_to_their_end_and_new_ones_are_found(world, clock, survey):
    await world.create_many(2, priority=1)
    await clock.advance(60)
    assert await survey() == [1]
    await world.claim(1)
    await world.create(priority=2)
    assert await survey() == [1, 2]
    await world.claim()
    assert await survey() == []


async def test_a_run_that_comes_back_is_found_by_the_next_full_survey(world, clock, survey):
    await world.create(priority=1)
    await world.claim()
    await clock.advance(60)
    assert await survey() == []
    await world.reap()
    assert await survey() == []
    survey.lookout._full_survey_at = 0
    assert await survey() == [1]
