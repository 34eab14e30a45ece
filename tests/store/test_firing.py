import asyncio
from datetime import timedelta

from tests.support.world import key_of
from tickwell.scheduler.firing import Firer
from tickwell.store.runs import queue

EACH_SECOND = "* * * * * *"
EACH_MINUTE = "* * * * *"


def offsets(rows, start):
    return [(key_of(row).due_at - start).total_seconds() for row in rows]


async def test_a_tick_is_queued_ahead_but_never_claimed_early(world, clock):
    await world.create(schedule=EACH_MINUTE)
    await clock.advance(59.999)
    await world.fire()
    assert len(await world.sql("SELECT FROM tickwell.queue")) == 1
    assert await world.claim() == []
    await clock.advance(0.001)
    assert [lease.due_at for lease in await world.claim()] == [clock.now]


async def test_a_job_due_inside_the_look_ahead_needs_no_scheduler(world, clock):
    await world.create(run_at=clock.now + timedelta(seconds=1))
    await clock.advance(1)
    assert len(await world.claim()) == 1


async def test_racing_schedulers_fire_each_tick_once(world, clock):
    await world.create_many(300, schedule=EACH_MINUTE)
    await clock.advance(120)
    await asyncio.gather(*(Firer(world.db, lambda: range(1024)).fire_due() for _ in range(4)))
    await world.fire()
    assert len(await world.sql("SELECT FROM tickwell.queue")) == 600


async def test_a_tick_that_is_fired_again_gets_no_second_run(world, clock):
    await world.create(schedule=EACH_MINUTE)
    tick = await clock.advance(60)
    assert len(await world.live(1)) == 1
    await world.sql("UPDATE tickwell.jobs SET next_run_at = $1", tick)
    assert await world.live(1) == []


async def test_a_scheduler_fires_only_its_own_buckets(world, clock):
    jobs = await world.create_many(50, schedule=EACH_MINUTE)
    await clock.advance(60)
    await Firer(world.db, lambda: range(0, 1024, 2)).fire_due()
    fired = {row[0] for row in await world.sql("SELECT job_id FROM tickwell.queue")}
    assert fired == {job.job_id for job in jobs if job.job_id % 2 == 0}


async def test_a_late_tick_within_its_grace_still_runs(world, clock):
    job = await world.create(schedule="0 * * * *", catch_up="skip")
    await clock.advance(3600 + 299)
    await world.fire()
    assert len(await world.work()) == 1
    assert [run["trigger"] for run in await world.runs(job)] == ["schedule"]


async def test_an_interval_keeps_its_anchor_through_restarts_and_edits(world, clock):
    start = clock.now
    job = await world.create(schedule="@every 7d")
    for day in range(7):
        await clock.advance(days=1)
        await world.edit(job, description=f"day {day}")
        await Firer(world.db, lambda: range(1024)).fire_due()
    assert offsets(await world.work(), start) == [7 * 86400]


async def test_ticks_stay_between_start_and_end_and_then_the_job_finishes(world, clock):
    start = clock.now
    period = {"start_at": start + timedelta(seconds=3), "end_at": start + timedelta(seconds=5)}
    await world.create(schedule=EACH_SECOND, **period)
    assert offsets(await world.live(8), start) == [3, 4, 5]
    await world.keep_up()
    assert await world.sql("SELECT FROM tickwell.jobs WHERE finished_at IS NOT NULL")
    assert await world.sql("SELECT FROM tickwell.counts WHERE name = 'jobs' AND n = 0")


async def test_jitter_delays_every_run_of_a_job_alike_and_keeps_the_tick(world, clock):
    await world.create(name="spread", schedule=EACH_MINUTE, jitter_s=30)
    await clock.advance(180)
    await world.fire()
    rows = await world.sql("SELECT ready_at - due_at, due_at FROM tickwell.queue")
    assert len(rows) == 3
    assert len({row[0] for row in rows}) == 1
    assert timedelta(0) < rows[0][0] < timedelta(seconds=30)
    assert {row[1].second for row in rows} == {0}


async def test_ticks_past_max_queued_are_recorded_as_skipped(world, clock):
    job = await world.create(await world.team("small", max_queued=3), schedule=EACH_SECOND)
    for _ in range(10):
        await clock.advance(1)
        await world.fire()
    found = await world.audit(job)
    assert (found.pending, found.skipped, found.missing) == (3, 7, [])
    assert {run["reason"] for run in await world.runs(job, "skipped")} == {"max_queued"}


async def test_the_look_ahead_alone_skips_nothing_for_max_queued(world):
    await world.create(await world.team("tiny", max_queued=1), schedule=EACH_SECOND)
    assert len(await world.live(10)) == 10


async def test_a_quiet_team_is_in_the_first_batch_beside_a_herd(world, clock):
    await world.create_many(3000, schedule=EACH_MINUTE)
    quiet = await world.create(await world.team("quiet"), schedule="1 * * * * *")
    await clock.advance(61)
    await world.firer.fire_due()
    assert len(await world.runs(quiet)) == 2


async def test_a_herd_is_queued_earlier_than_other_ticks(world, clock):
    await world.create_many(2000, schedule=EACH_MINUTE)
    await world.create(schedule="59 * * * * *")
    await clock.advance(49)
    await world.firer.spot_herds()
    await world.fire()
    assert await world.sql("SELECT FROM tickwell.queue") == []
    await clock.advance(1)
    await world.fire()
    assert len(await world.sql("SELECT FROM tickwell.queue")) == 2000


async def test_a_job_that_cannot_be_fired_is_set_aside_and_stops_no_other(world, clock):
    bad, good = await world.create_many(2, schedule=EACH_MINUTE)
    await world.sql("UPDATE tickwell.jobs SET tz = 'Gone/Zone' WHERE job_id = $1", bad.job_id)
    await clock.advance(60)
    await world.fire()
    assert [lease.job_id for lease in await world.claim()] == [good.job_id]
    [incident] = await world.sql("SELECT * FROM tickwell.incidents")
    assert (incident["kind"], incident["job_id"]) == ("set_aside", bad.job_id)

    await world.sql("UPDATE tickwell.jobs SET tz = 'UTC'")
    await clock.advance(60)
    await world.fire()
    assert len(await world.runs(bad)) == 2


async def test_an_audit_reports_a_run_that_was_deleted_by_hand(world):
    job = await world.create(schedule=EACH_SECOND)
    done = await world.live(5)
    await world.sql("DELETE FROM tickwell.runs WHERE due_at = $1", done[2].due_at)
    found = await world.audit(job)
    assert (found.expected, found.ran, found.missing) == (5, 4, [done[2].due_at])


async def test_an_open_run_whose_queue_row_is_gone_is_queued_again(world, clock):
    await world.create()
    await world.sql("DELETE FROM tickwell.queue")
    await clock.advance(1)
    assert await world.db.run(queue.any_row_lost)
    assert await world.db.transact(queue.restore_lost_rows) == 1
    assert not await world.db.run(queue.any_row_lost)
    assert await world.db.transact(queue.restore_lost_rows) == 0
    assert len(await world.work()) == 1


async def test_buckets_that_their_scheduler_neglects_are_fired_by_another(world, clock):
    job = await world.create(schedule=EACH_MINUTE)
    other = Firer(world.db, lambda: range(1 - job.job_id % 2, 1024, 2))
    for seconds, expected in [(70, 0), (10, 1)]:
        await clock.advance(seconds)
        await other.fire_neglected()
        assert len(await world.claim()) == expected


async def test_a_stretch_that_begins_at_a_cancelled_run_is_recorded(world, clock):
    job = await world.create(schedule=EACH_SECOND, catch_up="skip", grace_s=5)
    await world.fire()
    await world.cancel((job.job_id, clock.now + timedelta(seconds=3)))
    await world.edit(job, description="new")
    await clock.advance(20)
    await world.fire()
    assert (await world.audit(job)).missing == []
    assert [run["skipped_count"] for run in await world.runs(job, "skipped")] == [12]


async def test_a_team_whose_limits_have_not_arrived_loses_no_tick(world):
    team_id = await world.team("new")
    await world.sql("DELETE FROM tickwell.team_slots WHERE team_id = $1", team_id)
    assert await world.runs(await world.create(team_id), "open")


async def test_a_day_without_a_partition_is_not_blamed_on_the_jobs(world, clock):
    await world.create(schedule=EACH_MINUTE)
    await world.sql("UPDATE public.clock SET now = now + interval '30 days'")
    await world.fire()
    assert await world.claim()
    assert await world.sql("SELECT FROM tickwell.incidents") == []


async def test_runs_made_ahead_do_not_crowd_out_earlier_ticks(world, clock):
    team = await world.team("small", max_queued=20)
    await world.create_many(20, team, run_at=clock.now + timedelta(seconds=4))
    await world.fire()
    cron = await world.create(team, schedule="1 0 * * * *")
    once = await world.create(team, run_at=clock.now + timedelta(seconds=1))
    await world.fire()
    await clock.advance(1)
    by_hand = await world.run_now(cron)
    await clock.advance(0.5)
    await world.fire()
    started = {(attempt.job_id, attempt.due_at) for attempt in await world.work()}
    assert started == {(cron.job_id, once.run_at), (once.job_id, once.run_at), by_hand}


async def test_a_job_that_cannot_be_read_is_found_in_a_few_transactions(world, clock, monkeypatch):
    jobs = await world.create_many(500, schedule="* * * * *")
    await world.sql("UPDATE tickwell.jobs SET tz = 'Gone' WHERE job_id = $1", jobs[123].job_id)
    await clock.advance(60)
    transact, transactions = world.db.transact, []
    monkeypatch.setattr(
        world.db, "transact", lambda *work: transactions.append(work) or transact(*work)
    )
    await world.fire()
    assert len(await world.sql("SELECT FROM tickwell.queue")) == 499
    assert len(transactions) < 25
