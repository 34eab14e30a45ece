"""Midnight: statistics taken on an empty queue that is now full. Rows read must stay in bounds."""

from datetime import timedelta

import pytest

from tickwell.model.limit import Line
from tickwell.model.run import Result
from tickwell.store.db.database import transaction
from tickwell.store.jobs import control, propagation
from tickwell.store.jobs.listing import read_named
from tickwell.store.runs import claims, firing, gates, leases, results, reviews
from tickwell.store.runs.history import RunQuery, list_runs
from tickwell.store.runs.lanes import survey

BACKLOG = 20_000


@pytest.fixture
async def midnight(world):
    await world.sql("ALTER TABLE tickwell.queue SET (autovacuum_enabled = false)")
    await world.create_many(200)
    await world.work()
    await world.keep_up()
    await world.sql("VACUUM ANALYZE")
    return world


async def fill(world, team, count=BACKLOG, priority=5, ready="0 s"):
    """`team` is SQL, and may use the row's number `n`."""
    await world.sql(
        f"""
        INSERT INTO tickwell.queue (job_id, due_at, ready_at, team_id, priority,
                                    pool, kind, overlap, trigger)
        SELECT nextval('tickwell.job_serials') * 1024, now, now + interval '{ready}',
               {team}, {priority}, 'default', 'http', 'allow', 'schedule'
        FROM tickwell.now() AS now, generate_series(1, {count}) AS n
        """
    )


async def rows_read(world, work, *args):
    """What the work returns, and how many rows of our tables it read."""
    read = """
        SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables
        WHERE schemaname = 'tickwell'
    """
    async with world.db.connection() as connection, transaction(connection):
        before = await connection.fetchval(read)
        value = await work(connection, *args)
        return value, await connection.fetchval(read) - before


async def claim(world, wanted):
    taken, read = await rows_read(world, claims.claim, wanted, "default", "http", "w", 30)
    return taken.leases, read


async def test_a_claim_reads_no_backlog(midnight):
    await fill(midnight, 1)
    taken, read = await claim(midnight, {1: 50})
    assert len(taken) == 50
    assert read < 200


async def test_a_claim_does_not_scan_past_urgent_runs_that_are_not_ready(midnight):
    await fill(midnight, 1, priority=9, ready="1 min")
    await fill(midnight, 1, count=5, priority=1)
    taken, read = await claim(midnight, {1: 50})
    assert len(taken) == 5
    assert read < 50


async def test_a_capped_teams_backlog_is_not_in_another_teams_way(midnight):
    quiet = await midnight.team("quiet")
    await fill(midnight, 1, priority=9)
    await fill(midnight, quiet, count=1)
    lanes, read = await rows_read(midnight, survey, "default", ["http"])
    assert len(lanes) == 2
    assert read < 20
    assert (await claim(midnight, {quiet: 50}))[1] < 20


async def test_with_a_thousand_teams_waiting_a_claim_reads_in_proportion_to_its_batch(midnight):
    await midnight.sql(
        "INSERT INTO tickwell.team_slots SELECT generate_series(2, 1001), 200, 1, 1000000"
    )
    await fill(midnight, "2 + n % 1000")
    taken, read = await claim(midnight, dict.fromkeys(range(2, 22), 1))
    assert len(taken) == 20
    assert read < 150
    lanes, read = await rows_read(midnight, survey, "default", ["http"])
    assert len(lanes) == 1000
    assert read < 3000


async def test_heartbeats_and_results_read_only_their_own_rows(midnight):
    await midnight.create_many(100, priority=9)
    await fill(midnight, 1)
    tokens = [lease.fence_token for lease in (await claim(midnight, {1: 100}))[0]]
    assert (await rows_read(midnight, leases.renew, tokens, "w", 30))[1] < 200
    for record, outcome, some in [
        (results.record_first_successes, "succeeded", tokens[:50]),
        (results.record_endings, "failed", tokens[50:]),
    ]:
        endings = [results.Ending(token, 0, Result(outcome)) for token in some]
        refused, read = await rows_read(midnight, record, endings, "w")
        assert refused == set()
        assert read < 500


async def test_the_reaper_and_a_pause_read_no_backlog(midnight):
    job = await midnight.create()
    await fill(midnight, 1)
    assert (await rows_read(midnight, results.expired_leases))[1] < 20
    assert (await rows_read(midnight, results.reap, [1024]))[1] < 20
    assert (await rows_read(midnight, control.pause_job, 1, job.job_id))[1] < 50


async def test_a_review_reads_no_backlog(midnight, clock):
    jobs = await midnight.create_many(50, overlap="queue")
    await fill(midnight, 1)
    await clock.advance(2)
    _, read = await rows_read(midnight, reviews._review_runs, [job.job_id for job in jobs])
    assert await midnight.sql("SELECT FROM tickwell.queue WHERE review_at IS NOT NULL") == []
    assert read < 500


async def test_firing_reads_only_jobs_that_are_due(midnight, clock):
    await midnight.create_many(5000, schedule="0 0 1 1 *", start_at=clock.now + timedelta(days=2))
    await midnight.create_many(20, schedule="* * * * *")
    now = await clock.advance(60)

    async def fire(connection):
        period = (now - timedelta(days=1), now)
        teams = await firing.due_teams(connection, range(1024), *period)
        due = await firing.lock_due_jobs(connection, range(1024), teams, period, 1000)
        return await firing.fire(connection, due, now, now)

    fired, read = await rows_read(midnight, fire)
    assert len(fired) == 20
    assert read < 400


async def test_the_first_run_of_a_job_with_a_backlog_is_claimed_without_reading_it(midnight):
    await fill(midnight, 1)
    await midnight.sql(
        """
        UPDATE tickwell.queue
        SET job_id = 0, overlap = 'queue', due_at = due_at - job_id / 1024 % 86400 * interval '1 s'
        """
    )
    await midnight.sql("UPDATE tickwell.queue SET ready_at = due_at")
    taken, read = await claim(midnight, {1: 1})
    assert len(taken) == 1
    assert read < 20


async def test_a_page_of_runs_reads_no_further_than_its_last_second(midnight):
    await midnight.sql(
        f"""
        INSERT INTO tickwell.runs (job_id, due_at, team_id, trigger, state, finished_at)
        SELECT n, tickwell.now() + (1 + n / 100) * interval '1 s', 1, 'schedule', 'dead', now()
        FROM generate_series(0, {BACKLOG} - 1) AS n
        """
    )
    for state in ("dead", None):
        query = RunQuery(1, state, None, None, None, 150)
        page, read = await rows_read(midnight, list_runs, None, query)
        assert [run["job_id"] for run in page] == list(range(BACKLOG - 1, BACKLOG - 151, -1))
        assert read < 1000


async def test_names_are_looked_up_by_their_index_in_a_team_that_has_just_filled(world):
    await world.sql("ALTER TABLE tickwell.jobs SET (autovacuum_enabled = false)")
    await world.create_many(2000, schedule="@daily")
    await world.sql("UPDATE tickwell.jobs SET name = 'a' || job_id")
    await world.create(name="b", schedule="@daily")
    await world.create(await world.team("next"), name="c", schedule="@daily")
    found, read = await rows_read(world, read_named, 1, ["a", "b", "c"])
    assert [job.name for job in found] == ["b"]
    assert read < 20


@pytest.mark.parametrize("change", [control.pause_job, control.delete_job])
async def test_one_transaction_reads_only_a_batch_of_a_jobs_backlog(world, monkeypatch, change):
    monkeypatch.setattr(propagation, "BATCH", 20)
    job = await world.create(schedule="* * * * * *", grace_s=3600)
    await world.clock.advance(1000)
    await world.fire()
    assert (await rows_read(world, change, job.team_id, job.job_id))[1] < 200


@pytest.mark.parametrize("keys", [1, BACKLOG // 2])
async def test_a_look_at_a_limit_reads_no_backlog(midnight, keys):
    await midnight.limit("partner", concurrency=2)
    await midnight.sql(
        f"""
        INSERT INTO tickwell.queue (job_id, due_at, ready_at, team_id, priority, pool, kind,
                                    overlap, trigger, state, limit_name, limit_key)
        SELECT nextval('tickwell.job_serials') * 1024, tickwell.now(), tickwell.now(), 1, 9,
               'default', 'http', 'allow', 'schedule', 'limited', 'partner', n % {keys}
        FROM generate_series(1, {BACKLOG}) AS n
        """
    )
    await fill(midnight, 1, count=1)
    assert (await rows_read(midnight, survey, "default", ["http"]))[1] < 20
    assert (await claim(midnight, {1: 50}))[1] < 20

    line = Line(1, "partner", "default", "http")
    knocks, read = await rows_read(midnight, gates.due_knocks, line, 10)
    assert read < 30
    seen, read = await rows_read(midnight, gates.sight, None, line, knocks, 3, True)
    assert read < 80
    runs = [run[:2] for each in seen.values() for run in each.waiting]
    taken, read = await rows_read(midnight, claims.claim_admitted, line, runs, "w", 30)
    assert len(taken.leases) == len(runs) > 0
    assert read < 100
    answered = [knock for some in knocks.values() for knock in some]
    assert (await rows_read(midnight, gates.knock, [], answered))[1] < 30
