from datetime import timedelta

import pytest

from tickwell.scheduler.retention import retain_shard


@pytest.fixture
def retain(world, settings):
    settings.retention_days = 2

    async def after_days(days):
        await world.clock.advance(days=days, minutes=10)
        while await retain_shard(world.db, settings):
            pass

    return after_days


async def test_old_days_go_whole_and_take_finished_one_off_jobs_along(world, clock, retain):
    partition = f"tickwell.runs_{clock.now:%Y%m%d}"
    job = await world.create()
    await world.work()
    await world.keep_up()
    await retain(2)
    assert await world.runs(job)
    await retain(1)
    assert await world.runs(job) == []
    assert await world.sql("SELECT FROM tickwell.jobs") == []
    assert await world.sql("SELECT WHERE to_regclass($1) IS NULL", partition)


async def test_an_open_run_outlives_its_partition_with_its_attempts(world, retain):
    job = await world.create()
    await world.finish((await world.claim())[0], "failed")
    await retain(5)
    assert await world.runs(job, "open")
    assert len(await world.sql("SELECT FROM tickwell.attempts")) == 1
    assert len(await world.work()) == 1
    await retain(3)
    assert await world.runs(job) == []
    assert await world.sql("SELECT FROM tickwell.attempts") == []


async def test_a_tick_older_than_all_partitions_still_has_a_place(world, clock, retain):
    job = await world.create(schedule="@daily", paused=True, catch_up="all")
    await retain(6)
    await world.resume(job)
    assert len(await world.work()) == 6


async def test_a_stretch_that_reaches_into_kept_days_is_kept(world, clock, retain):
    job = await world.create(schedule="@hourly", paused=True)
    await clock.advance(days=4, minutes=1)
    await world.resume(job, "skip")
    await retain(0)
    found = await world.audit(job, since=clock.now - timedelta(days=1))
    assert (found.skipped, found.missing) == (24, [])


async def test_retention_gives_way_to_a_reader_instead_of_holding_up_writers(world, settings):
    settings.retention_days = 1
    job = await world.create()
    await world.work()
    await world.clock.advance(days=3, minutes=10)
    async with world.db.connection() as reader, reader.transaction():
        await reader.execute("SELECT FROM tickwell.runs")
        assert await retain_shard(world.db, settings)
        assert await world.runs(job)
    await retain_shard(world.db, settings)
    assert await world.runs(job) == []


async def test_the_partitions_of_a_long_stop_are_made_in_several_commits(world, settings):
    await world.sql("UPDATE public.clock SET now = now + interval '25 days 10 minutes'")
    await retain_shard(world.db, settings)
    commits = await world.sql(
        """
        SELECT count(*) FROM pg_class WHERE relname ~ '^runs_[0-9]{8}$' GROUP BY xmin::text
        """
    )
    assert max(row[0] for row in commits) <= 10
    await world.create()
    assert len(await world.work()) == 1
