"""The short surveys that follow a slow full one."""

from types import SimpleNamespace

import pytest

from tickwell.store.runs import lanes
from tickwell.worker.survey import Survey


@pytest.fixture
async def watch(world, monkeypatch):
    """A survey on a clock that moves only by what its surveys are said to cost."""
    watch = SimpleNamespace(now=1000, full_s=0.05, short_s=0.001, kinds_of_survey=[], asking=False)
    watching, survey = Survey(world.db, "default"), lanes.survey

    monkeypatch.setattr("tickwell.worker.survey._SLOW_S", 0.01)

    async def timed_survey(connection, pool, kinds, *start):
        if not watch.asking:  # a worker's own
            return await survey(connection, pool, kinds, *start)
        watch.now += watch.short_s if start else watch.full_s
        watch.kinds_of_survey.append("short" if start else "full")
        return await survey(connection, pool, kinds, *start)

    async def priorities():
        watch.asking = True
        await watching.refresh(["http"])
        watch.asking = False
        return sorted({lane.priority for lane in watching.lanes})

    monkeypatch.setattr(lanes, "survey", timed_survey)
    monkeypatch.setattr("tickwell.worker.survey.time", SimpleNamespace(monotonic=lambda: watch.now))
    watch.priorities = priorities
    return watch


async def test_old_lanes_are_followed_to_their_end_and_new_ones_are_found(world, clock, watch):
    await world.create_many(2, priority=1)
    await clock.advance(60)
    assert await watch.priorities() == [1]
    await world.claim(1)
    await world.create(priority=2)
    assert await watch.priorities() == [1, 2]
    await world.claim()
    assert await watch.priorities() == []
    assert watch.kinds_of_survey == ["full", "short", "short"]


async def test_a_run_that_waited_for_the_one_before_it_is_found_at_once(world, clock, watch):
    await world.create(schedule="* * * * *", overlap="queue")
    await clock.advance(170)
    await world.fire()
    assert await watch.priorities() == [5]
    [first] = await world.claim()
    assert await watch.priorities() == []
    await world.finish(first)
    assert await watch.priorities() == [5]
    assert watch.kinds_of_survey == ["full", "short", "short"]


async def test_a_run_that_comes_back_is_found_within_a_second(world, clock, watch):
    await world.create(priority=1)
    await world.claim()
    await clock.advance(60)
    await world.create(priority=2)
    assert await watch.priorities() == [2]
    await world.reap()
    watch.now += 1
    assert await watch.priorities() == [1, 2]


async def test_short_surveys_are_given_up_where_they_are_no_quicker(world, watch):
    await world.create()
    watch.short_s = 2 * watch.full_s
    for _ in range(4):
        await watch.priorities()
    assert watch.kinds_of_survey == ["full", "short", "full", "full"]
