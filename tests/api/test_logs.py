import asyncio
from functools import partial

from tests.support.api import ok, open_api, refused, serving
from tests.support.world import key_of
from tickwell.logs.quota import store_within_quota
from tickwell.logs.writer import LogWriter
from tickwell.model.errors import Unavailable
from tickwell.model.ids import RunKey, format_run_id
from tickwell.service.runs.logs import open_log
from tickwell.service.teams.authentication import authenticate
from tickwell.targets.output import Output

COMMAND = {"type": "command", "command": "true"}


def logs_of(lease):
    return f"/v1/runs/{format_run_id(*key_of(lease))}/logs"


async def start_command(world):
    await world.create(target=COMMAND)
    return (await world.claim(kind="command"))[0]


async def follow(api, run):
    """Through the service, because the in-process client waits for a whole answer."""
    caller = await authenticate(api.context, api.admin.token)
    return await open_log(api.context, caller, format_run_id(*key_of(run)), follow=True)


async def test_each_attempt_of_a_callback_keeps_its_reply(admin, world):
    job = await world.create(retry_backoff_s=0)
    path = logs_of((job.job_id, job.run_at))
    assert ok(await admin.get(path)) is None
    await world.finish((await world.claim())[0], "failed", log=b"<script>\xff")
    await world.finish((await world.claim())[0], log=b"fine")

    first = await admin.get(path, params={"attempt": 1})

    assert (await admin.get(path)).content == b"fine"
    assert first.content == b"<script>\xff"
    assert first.headers["content-type"].startswith("text/plain")
    assert first.headers["x-content-type-options"] == "nosniff"
    assert "it has had 2" in refused(await admin.get(path, params={"attempt": 3}), 404)


async def test_following_shows_lines_as_they_come_and_ends_with_the_attempt(api, world):
    lease = await start_command(world)
    writer = api.context.logs.writer(RunKey(lease.job_id, lease.due_at), 1)
    lines = await follow(api, lease)

    await writer.write(b"one\n")
    assert await anext(lines) == b"one\n"
    await writer.write(b"two\n")
    await writer.close()
    await world.finish(lease, "failed", log=b"two\n")

    assert [line async for line in lines] == [b"two\n"]
    log_url = ok(await api.admin.get("/v1/runs"))["runs"][0]["log_url"]
    assert (await api.admin.get(log_url)).content == b"one\ntwo\n"


async def test_following_ends_when_the_token_is_revoked(api, settings, world):
    lease = await start_command(world)
    writer = api.context.logs.writer(key_of(lease), 1)
    tokens = "/v1/teams/default/tokens"

    async with serving(settings) as admin:
        issued = ok(await admin.post(tokens, json={"role": "viewer"}), 201)
        headers = {"Authorization": f"Bearer {issued['token']}"}
        async with admin.stream("GET", f"{logs_of(lease)}?follow=true", headers=headers) as reply:
            lines = reply.aiter_lines()
            await writer.write(b"before\n")
            assert await anext(lines) == "before"
            ok(await admin.delete(f"{tokens}/{issued['token_id']}"), 204)
            await writer.write(b"after\n")
            await writer.close()
            await world.finish(lease)
            (last,) = [line async for line in lines if line]

    assert "has been revoked" in last


async def test_following_a_queued_run_waits_for_its_next_attempt(api, world):
    await world.create(retry_backoff_s=0)
    (first,) = await world.claim()
    await world.finish(first, "failed", log=b"first")
    reply = asyncio.ensure_future(anext(await follow(api, first)))

    await world.finish((await world.claim())[0], log=b"second")

    assert await reply == b"second"


async def test_following_ends_if_the_run_is_cancelled_before_it_starts(api, world):
    job = await world.create()
    lines = await follow(api, (job.job_id, job.run_at))

    await world.cancel((job.job_id, job.run_at))

    assert [line async for line in lines] == []


async def test_the_tail_stands_in_for_a_log_that_the_store_never_got(admin, world):
    lease = await start_command(world)
    await world.finish(lease, "failed", log=b"the end\n")

    note, tail = (await admin.get(logs_of(lease))).text.splitlines()

    assert "does not have this log" in note
    assert tail == "the end"


async def test_a_log_store_that_is_down_is_an_error_and_not_an_empty_log(settings, world, tmp_path):
    (tmp_path / "a file").touch()
    settings.log_store = f"file://{tmp_path}/a file/logs"
    lease = await start_command(world)

    async with open_api(settings) as api:
        assert "log store" in refused(await api.admin.get(logs_of(lease)), 503)


async def test_past_its_teams_quota_a_log_says_so_until_the_next_day(api, admin, world):
    async def stored(team_id, size):
        await world.create(team_id, target=COMMAND)
        [lease] = await world.claim(kind="command")
        quota = partial(store_within_quota, world.db, team_id)
        writer = api.context.logs.writer(key_of(lease), 1, quota)
        for _ in range(size // 100_000):
            await writer.write(b"x" * 100_000)
        assert await writer.close()
        await world.finish(lease)
        return b"".join([chunk async for chunk in api.context.logs.read(key_of(lease), 1)])

    assert ok(await admin.patch("/v1/teams/default", json={"max_log_mb": 2}))["max_log_mb"] == 2
    cut = b"\n[tickwell: the log is cut here: the team has used up its 2 MB of logs for today"
    cut += b" (max_log_mb)]\n"

    assert await stored(1, 500_000) == b"x" * 500_000
    assert await stored(1, 9_000_000) == b"x" * 1_500_000 + cut
    assert await stored(1, 100_000) == cut
    assert await stored(await world.team("other"), 100_000) == b"x" * 100_000
    await world.clock.advance(86_400)
    assert await stored(1, 100_000) == b"x" * 100_000


async def test_a_log_whose_end_never_reached_the_store_says_what_is_missing(api, admin, world):
    lease = await start_command(world)

    async def put_until_full(number, chunk):
        if number > 0:
            raise Unavailable("no space left")
        await api.context.logs.add_chunk(key_of(lease), 1, number, chunk)

    writer = LogWriter(put_until_full)
    output = Output(writer, {}, asyncio.Lock())
    await output.write(b"x" * (2**20 + 10_000) + b"the last line\n")
    await output.close()
    writer.uploading.cancel()  # as when its worker stops
    await world.finish(lease, log=output.tail)

    log = (await admin.get(logs_of(lease))).text
    assert "10,014 of this log's 1,058,590 bytes are missing: the log store was down" in log
    assert log.endswith("the last line\n")

    await api.context.logs.add_chunk(key_of(lease), 1, 1, b"x" * 10_000 + b"the last line\n")
    assert "tickwell" not in (await admin.get(logs_of(lease))).text
