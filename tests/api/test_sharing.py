"""One team's requests leave the API's memory and time to the others."""

import asyncio
import gc
import json
import random
import time
import weakref
from types import SimpleNamespace

import pytest

from tests.support.api import create, job, ok, refused, walk
from tickwell.api import shapes, sharing
from tickwell.api.sharing import Allowance, LoopTime, Shares
from tickwell.importers.writer import shortest_definition
from tickwell.model.errors import Invalid, Unavailable

URL = "http://127.0.0.1:9/"


def with_body(size):
    return {"type": "http", "url": URL, "body": "é" * (size // 2)}


async def test_a_page_of_large_jobs_ends_early_and_the_pages_miss_none(admin, world):
    for number in range(12):
        await world.create(name=f"j{number:02}", target=with_body(500_000))
    await world.sql("UPDATE tickwell.jobs SET labels = $1", json.dumps({"a": "b"}))

    for filters in ({}, {"q": "j"}, {"label": "a=b"}):
        assert len(ok(await admin.get("/v1/jobs", params=filters))["jobs"]) == 5
        names = [each["name"] for each in await walk(admin, "/v1/jobs", **filters)]
        assert sorted(names) == [f"j{number:02}" for number in range(12)]


async def test_a_small_apply_cannot_make_the_api_read_many_large_jobs(admin, world, monkeypatch):
    monkeypatch.setattr("tickwell.service.jobs.apply.MAX_REPLACED_MB", 1)
    for name in "abc":
        await world.create(name=name, target=with_body(500_000))
    jobs = [job(name=name) for name in "abc"]

    answer = await admin.post("/v1/jobs:apply", json={"jobs": jobs})

    assert "apply fewer at a time" in refused(answer, 422)
    ok(await admin.post("/v1/jobs:apply", json={"jobs": jobs[:2]}))


async def test_a_batch_of_several_pages_is_stored_whole(admin):
    jobs = [job(name=f"j{number}", target=with_body(500_000)) for number in range(6)]

    made = ok(await admin.post("/v1/jobs:batchCreate", json={"jobs": jobs}), 201)["jobs"]

    assert [each["target"]["body"] for each in made] == ["é" * 250_000] * 6
    assert len(await walk(admin, "/v1/jobs")) == 6


async def test_a_long_list_of_wrong_words_is_one_mistake_and_a_batch_of_them_is_not_parsed(admin):
    def wrong(words):
        return job(target={"type": "container", "image": "a", "command": [1] * words})

    answer = await admin.post("/v1/jobs", json=wrong(300_000))
    assert refused(answer, 422) == "target.command: has 300,000 items, and the limit is 1,000"

    answer = await admin.post("/v1/jobs:batchCreate", json={"jobs": [wrong(300_000)] * 8})
    assert "too many keys and values: the limit is 500,000" in refused(answer, 422)

    answer = await admin.post("/v1/jobs:apply", json={"jobs": [job(), *[wrong(1000)] * 400]})
    errors = ok(answer, 422)["errors"]
    assert (len(errors), errors[0]["field"], errors[0]["index"]) == (
        50,
        "jobs.1.target.command.0",
        1,
    )


@pytest.mark.parametrize("seed", range(5))
async def test_what_stands_inside_strings_is_not_counted(seed, monkeypatch):
    chance = random.Random(seed)
    texts = ["".join(chance.choices('\\",:[{a', k=chance.randrange(30))) for _ in range(40)]
    body = json.dumps(texts).encode()
    monkeypatch.setattr(shapes, "_STEP_BYTES", 7)

    monkeypatch.setattr(shapes, "MAX_ITEMS", 40)
    await shapes.check_item_count(body)
    monkeypatch.setattr(shapes, "MAX_ITEMS", 39)
    with pytest.raises(Invalid):
        await shapes.check_item_count(body)


async def test_a_stored_job_past_a_bound_can_be_read_exported_paused_and_mended(admin, world):
    path = f"/v1/jobs/{(await create(admin, name='old'))['job_id']}"
    headers = {f"H{n}": "v" for n in range(80_000)}
    target = {"type": "http", "url": URL, "method": "POST", "headers": headers, "body": None}
    await world.sql("UPDATE tickwell.jobs SET target = $1", json.dumps(target))

    [listed] = await walk(admin, "/v1/jobs")
    assert shortest_definition(listed)["target"] == target
    assert ok(await admin.post(f"{path}:pause"))["paused"]
    assert ok(await admin.patch(path, json={"target": URL}))["target"]["headers"] == {}


async def test_a_teams_secrets_are_bounded_together_but_may_always_shrink(admin, monkeypatch):
    async def put(name, size):
        return await admin.put(f"/v1/secrets/{name}", json={"value": "x" * size})

    monkeypatch.setattr("tickwell.service.teams.secrets.MAX_SECRETS_MB", 1)
    for number in range(11):
        ok(await put(f"s{number}", 65_536), 204)
    assert "1 MB together" in refused(await put("more", 65_536), 429)

    monkeypatch.setattr("tickwell.service.teams.secrets.MAX_SECRETS_MB", 0)
    ok(await put("s0", 65_536), 204)


async def test_a_team_waits_only_behind_its_own_large_requests(monkeypatch):
    allowance = Allowance(16)
    monkeypatch.setattr(sharing, "WAIT_S", 0.01)

    async with allowance.taking("noisy", 100), allowance.taking("quiet", 16):
        with pytest.raises(Unavailable, match="send fewer"):
            async with allowance.taking("noisy", 1):
                pass
    async with allowance.taking("noisy", 8), allowance.taking("noisy", 8):
        pass


async def test_a_request_of_many_short_steps_overtakes_anothers_long_ones():
    loop_time, long_steps = LoopTime(), []

    async def noisy():
        while True:
            until = time.thread_time() + 0.02
            while time.thread_time() < until:
                pass
            long_steps.append(1)
            await asyncio.sleep(0)

    async def quiet():
        for _ in range(40):
            await asyncio.sleep(0)

    async def request(team, work):
        await loop_time.metered(team, work())

    others = [asyncio.create_task(request("noisy", noisy)) for _ in range(3)]
    await request("quiet", quiet)
    for task in others:
        task.cancel()
    await asyncio.wait(others)

    assert len(long_steps) < 40  # and not three in each of its forty passes
    assert all(task.cancelled() for task in others)


@pytest.mark.parametrize(("gone_for_s", "rests"), [(0.5, [0.5]), (2, [])])
async def test_a_team_rests_only_while_another_is_about(monkeypatch, gone_for_s, rests):
    loop_time, clock, rested = LoopTime(), SimpleNamespace(now=0), []
    clock.monotonic = clock.thread_time = lambda: clock.now

    async def rest(seconds):
        rested.append(round(seconds / 0.01, 2))
        clock.now += seconds

    async def steps(*lengths):
        for length in lengths:
            clock.now += length
            await asyncio.sleep(0)

    monkeypatch.setattr(sharing, "time", clock)
    monkeypatch.setattr(sharing, "asyncio", SimpleNamespace(sleep=rest))
    await loop_time.metered("other", steps())
    await loop_time.metered("busy", steps())
    clock.now += gone_for_s
    await loop_time.metered("busy", steps(0.01))

    assert rested == rests  # as shares of the step


async def test_what_large_requests_leave_in_cycles_does_not_pile_up():
    shares, left = Shares(16 << 20), weakref.WeakSet()

    async def handle(_):
        def cycle():
            return cycle

        left.add(cycle)

    gc.disable()
    try:
        for _ in range(3):
            await shares.serve(1, {"path": "/v1/jobs", "method": "POST"}, 8 << 20, handle, None)
    finally:
        gc.enable()
    assert len(left) == 1


async def test_a_teams_applies_go_one_at_a_time():
    shares, steps = Shares(16 << 20), []

    async def handle(_):
        steps.append("in")
        await asyncio.sleep(0)
        steps.append("out")

    scope = {"path": "/v1/jobs:apply", "method": "POST"}
    await asyncio.gather(*(shares.serve(1, scope, 10, handle, None) for _ in range(2)))
    assert steps == ["in", "out", "in", "out"]
