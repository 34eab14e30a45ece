"""Crowded seconds, through the real holder: reserve, borrow, recall, journal and hand back."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.api import ok, open_api, scrape
from tests.support.world import Worker
from tickwell.model.errors import Reserved
from tickwell.model.ids import format_job_id, format_run_id
from tickwell.model.reservation import CROWD
from tickwell.scheduler.reaper import Reaper
from tickwell.store.runs import reservations
from tickwell.store.teams import caps

AHEAD_S = 4


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """These are counted in real time, which a busy machine stretches."""
    monkeypatch.setattr("tickwell.worker.holding._BRIEF_S", 1000)
    monkeypatch.setattr("tickwell.worker.holding.PERMIT_S", 1000)
    monkeypatch.setattr("tickwell.worker.burst._PACE_OVER_S", 1000)
    monkeypatch.setattr("tickwell.worker.reserving.LOOK_EVERY_S", 1e-9)


@pytest.fixture
async def admin(world, settings):
    async with open_api(settings) as api:
        yield api.admin


async def herd(world, count=60, team_id=1, **fields):
    timing = {"schedule": f"{(world.clock.now.second + AHEAD_S) % 60} * * * * *"}
    jobs = await world.create_many(count, team_id, **timing | fields)
    await world.fire()
    return jobs


async def holding(world, name="w", **options):
    await world.show_life(name)
    worker = Worker(world, name, **options)
    await worker.hold()
    return worker


async def states(world):
    return dict(await world.sql("SELECT state, count(*) FROM tickwell.queue GROUP BY state"))


async def counted(world, team_id=1):
    rows = await world.sql("SELECT running FROM tickwell.team_slots WHERE team_id = $1", team_id)
    return rows[0][0]


async def answering(worker, call):
    """The call's answer, while the worker goes on checking in."""
    task = asyncio.ensure_future(call)
    while not task.done():
        await worker.holder.check_in() if worker.workload.reserved_bytes else await asyncio.sleep(0)
        await worker.holder.settle_one()
    return await task


async def test_in_a_bursts_first_moments_only_a_recalled_reservation_is_settled(
    world, clock, monkeypatch
):
    monkeypatch.setattr("tickwell.worker.holding._CLEAR_AFTER_S", 1000)
    await herd(world)
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    worker.succeed(await worker.hold())
    await worker.holder.check_in()
    await worker.holder.hold()
    assert await states(world) == {"reserved": 60}

    await world.db.run(reservations.recall, 1, None)
    await worker.holder.check_in()
    await worker.holder.hold()
    assert await states(world) == {}


async def test_a_herd_is_reserved_started_on_time_and_recorded(world, clock, admin):
    jobs = await herd(world)
    worker = await holding(world)
    assert await states(world) == {"reserved": 60} and await counted(world) == 0
    await clock.advance(AHEAD_S - 0.001)
    assert await worker.hold() == []
    (run,) = ok(await admin.get(f"/v1/jobs/{format_job_id(jobs[0].job_id)}/runs?state=queued"))[
        "runs"
    ]
    assert (run["waiting_for"], run["fence_token"]) == ("due_time", None)

    await clock.advance(0.001)
    started = await worker.hold()
    assert len(started) == await counted(world) == 60
    assert await world.claim() == []
    worker.succeed(started, http_status=200, log=b"thanks")
    await worker.hold()
    assert await states(world) == {} and await counted(world) == 0 == worker.workload.busy()
    for attempt in started[:3]:
        run = ok(await admin.get(f"/v1/runs/{attempt.run_id}"))
        assert (run["state"], run["attempt"], run["worker_id"]) == ("succeeded", 1, "w")
        assert (run["fence_token"], run["http_status"]) == (attempt.fence_token, 200)
        assert run["due_at"] <= run["started_at"] or run["started_at"].startswith(
            run["due_at"][:-1]
        )
        assert (await admin.get(run["log_url"])).text == "thanks"
    metrics = await scrape(admin)
    assert metrics["attempts_total", "default", "succeeded"] == 60
    assert metrics["start_delay_seconds_count",] == 60


@pytest.mark.parametrize(
    "fields",
    [
        {"count": CROWD - 1},
        {"overlap": "skip"},
        {"jitter_s": 2},
        {"expires_after_s": 5},
        {"succeed_within_s": 4},
        {"args": "x" * 5000},
        {"target": {"type": "http", "url": "http://127.0.0.1:9/", "reports_back": True}},
        {"pool": "other"},
    ],
    ids=lambda fields: next(iter(fields)),
)
async def test_what_needs_the_database_at_its_start_is_left_to_claims(world, fields):
    await herd(world, **fields)
    await holding(world)
    assert (await states(world)).keys() == {"waiting"}


async def test_no_token_is_drawn_ahead_of_a_run_that_starts_earlier(world):
    jobs = await herd(world)
    await world.run_now(jobs[0])
    await holding(world)
    assert await states(world) == {"reserved": 59, "waiting": 2}


async def test_no_token_is_drawn_ahead_of_a_run_that_is_held_and_may_be_let_go(world):
    jobs = await herd(world)
    await world.run_now(jobs[0])
    await world.sql("UPDATE tickwell.queue SET ready_at = 'infinity' WHERE trigger = 'manual'")
    await holding(world)
    assert await states(world) == {"reserved": 59, "waiting": 2}


async def test_dead_runs_are_retried_while_their_job_has_a_reserved_one(world, admin):
    jobs = await herd(world, max_retries=0)
    await world.run_now(jobs[0])
    await world.clock.advance(0.1)
    [attempt] = await world.claim()
    await world.finish(attempt, "failed")
    worker = await holding(world)
    assert await states(world) == {"reserved": 60}
    assert ok(await answering(worker, admin.post("/v1/runs:retry", json={})))["retried"] == 1


async def test_workers_together_keep_to_the_cap_and_reuse_their_slots(world, clock):
    team = await world.team("small", max_concurrent=20)
    await herd(world, 120, team)
    await world.show_life("b")
    workers = [await holding(world, name) for name in "ab"]
    await clock.advance(AHEAD_S)
    for _ in range(2):
        for worker in workers:
            await worker.hold()
    assert [len(worker.runner.started) for worker in workers] == [9, 9]
    assert await counted(world, team) == 18
    await world.db.transact(caps.recount_running)
    assert await counted(world, team) == 18

    for worker in workers:
        for done, attempt in enumerate(worker.runner.started):  # it grows
            assert len(worker.runner.started) - done <= 9
            worker.succeed([attempt])
        assert len(worker.runner.started) == 60
        await worker.hold()
    assert await states(world) == {} and await counted(world, team) == 0


async def test_urgent_runs_get_slots_before_reserved_ones(world, clock):
    team = await world.team("small", max_concurrent=20)
    await herd(world, 60, team)
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    started = await worker.hold()
    await world.create_many(10, team, priority=9)
    assert len(await world.claim()) == 2
    await worker.hold()
    worker.succeed(started[:8])
    assert len(worker.runner.started) == 18
    await worker.hold()
    assert len(await world.claim()) == 8


async def test_another_team_is_not_kept_from_a_workers_slots(world, clock):
    await herd(world, 150)
    worker = await holding(world, slots=100)
    await clock.advance(AHEAD_S)
    assert len(await worker.hold()) == 90
    quiet = await world.create(await world.team("quiet"))
    assert [attempt.job_id for attempt in await worker.claim()] == [quiet.job_id]


async def test_a_failure_is_retried_and_a_slow_attempt_can_be_seen(world, clock, monkeypatch):
    await herd(world, retry_backoff_s=100)
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    failed, slow, *rest = await worker.hold()
    worker.succeed(rest)
    worker.succeed([failed], "failed", http_status=500)
    monkeypatch.setattr("tickwell.worker.holding._BRIEF_S", 0)
    await worker.hold()
    assert await states(world) == {"running": 2} and await counted(world) == 2
    await worker.finish([slow])
    assert await world.sql("SELECT job_id, attempt, failures FROM tickwell.queue") == [
        (failed.job_id, 1, 1)
    ]
    assert await counted(world) == 0 == worker.workload.busy()


CHANGES = {
    "pause": lambda admin, job, run: admin.post(f"{job}:pause"),
    "edit": lambda admin, job, run: admin.patch(job, json={"args": "new"}),
    "delete": lambda admin, job, run: admin.delete(job),
    "cancel": lambda admin, job, run: admin.post(f"/v1/runs/{run}:cancel"),
    "freeze": lambda admin, job, run: admin.post("/v1/freezes", json={"until": "2999-01-01"}),
}


@pytest.mark.parametrize("frozen", [False, True], ids=["answering", "frozen"])
@pytest.mark.parametrize("change", CHANGES)
async def test_a_change_just_before_the_second_is_obeyed(world, clock, admin, change, frozen):
    job, *_ = await herd(world)
    worker = await holding(world)
    await clock.advance(AHEAD_S - 0.1)
    run_id = format_run_id(job.job_id, clock.now + timedelta(seconds=0.1))
    call = CHANGES[change](admin, f"/v1/jobs/{format_job_id(job.job_id)}", run_id)
    answer = await (call if frozen else answering(worker, call))
    assert answer.is_success, answer.text
    await clock.advance(0.1)
    started = await worker.hold() + await worker.claim()
    assert [each.args_json for each in started if each.job_id == job.job_id] == (
        ['"new"'] if change == "edit" else []
    )
    assert len(started) == {"edit": 60, "freeze": 0}.get(change, 59)


async def test_a_change_in_the_burst_learns_what_has_happened(world, clock, admin):
    await herd(world, 60, team := await world.team("small", max_concurrent=20))
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    done, running, *_ = await worker.hold()
    worker.succeed([done])
    cancels = [
        await answering(
            worker, admin.post(f"/v1/runs/{each.run_id}:cancel", headers={"Tickwell-Team": "small"})
        )
        for each in (done, running)
    ]
    assert [answer.status_code for answer in cancels] == [409, 200]
    await worker.reporter().obey_stops()
    assert worker.runner.stopped == [running]
    assert await states(world) == {"running": 18, "waiting": 41}
    assert await counted(world, team) == 18


async def test_nothing_starts_once_the_permit_has_run_out(world, clock, monkeypatch):
    await herd(world, 60, await world.team("small", max_concurrent=20))
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    started = await worker.hold()
    monkeypatch.setattr("tickwell.worker.holding.PERMIT_S", 0)
    await worker.hold()
    worker.succeed(started)
    assert len(worker.runner.started) == 18


async def test_any_other_write_to_a_reserved_run_is_refused(world):
    await herd(world)
    await holding(world)
    for write in ("UPDATE tickwell.queue SET paused = true", "DELETE FROM tickwell.queue"):
        with pytest.raises(Reserved):
            await world.sql(write)


async def test_a_dead_workers_runs_come_back_but_for_those_in_its_journal(world, clock):
    await herd(world, 60, team := await world.team("small", max_concurrent=20))
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    started = await worker.hold()
    worker.succeed(started[:5])
    await worker.holder.check_in()
    worker.succeed(started[5:])
    reaper = Reaper(world.cluster, world.db, 0)
    await reaper.recall_lapsed()
    assert await states(world) == {"reserved": 60}

    await clock.advance(2)
    await reaper.recall_lapsed()
    assert await counted(world, team) == 0
    again = await world.work()
    assert {each.job_id for each in again}.isdisjoint(each.job_id for each in started[:5])
    assert [each.number for each in again] == [1] * 55
    assert min(each.fence_token for each in again) > max(each.fence_token for each in started)

    await worker.hold()  # it was only frozen
    await worker.reporter().renew()
    assert await world.sql("SELECT count(*) FROM tickwell.runs WHERE state = 'succeeded'") == [
        (60,)
    ]
    assert len(worker.runner.stopped) == 18 and await counted(world, team) == 0


async def test_a_stopping_worker_hands_back_at_once(world):
    await herd(world)
    worker = await holding(world)
    worker.workload.accepting = False
    assert worker.workload.holds_any()
    await worker.hold()
    assert await states(world) == {"waiting": 60} and not worker.workload.holds_any()


async def test_a_line_that_stands_still_is_handed_back(world, clock, monkeypatch):
    await herd(world, 60, await world.team("small", max_concurrent=20))
    worker = await holding(world)
    await clock.advance(AHEAD_S)
    await worker.hold()
    monkeypatch.setattr("tickwell.worker.burst._PACE_OVER_S", 0)
    await worker.hold()
    assert await states(world) == {"running": 18, "waiting": 42}


async def test_a_worker_that_joins_gets_its_share(world, monkeypatch):
    monkeypatch.setattr("tickwell.worker.reserving.BATCH", CROWD)
    await herd(world, 300)
    first = await holding(world, "a")
    await world.show_life("b")
    await first.hold()
    await holding(world, "b")
    held = await world.sql("SELECT sum(runs) FROM tickwell.reservations GROUP BY worker_id")
    assert sorted(held) == [(100,), (200,)]


async def test_a_reservation_whose_answer_was_lost_is_handed_back(world):
    await herd(world, 120)
    (crowd,) = (await world.db.run(reservations.look_ahead, "default")).crowds
    lost = await world.db.run(reservations.reserve, "default", crowd, "w", 60)
    await holding(world)
    assert await world.db.run(reservations.unsettled, [lost]) == []


async def test_nothing_is_reserved_beside_a_process_of_the_first_release(world):
    await herd(world)
    await world.show_life("old")
    await world.sql("UPDATE tickwell.workers SET migration = NULL")
    await holding(world)
    assert await states(world) == {"waiting": 60}
