"""The helper with which a receiver reports back, against the real API."""

import asyncio

import pytest

from tests.support.api import ok, serving
from tests.support.proxy import Proxy, Trap
from tests.support.waiting import eventually
from tests.support.world import URL
from tickwell.targets.attempt_tokens import AttemptTokens
from tickwell_client import Reporter, TickwellError


@pytest.fixture
async def admin(settings, monkeypatch):
    monkeypatch.setattr("tickwell_client.reporting._RETRY_AFTER_S", 0.05)
    async with serving(settings) as client:
        yield client


@pytest.fixture
def link(admin):
    with Proxy(admin.base_url.port) as proxy:
        yield proxy


@pytest.fixture
async def sent(world):
    target = {"type": "http", "url": URL, "reports_back": True}
    await world.create(target=target, heartbeat_s=1)
    [attempt] = await world.claim()
    return attempt


@pytest.fixture
def headers(settings, link, sent):
    token = AttemptTokens(settings).issue(sent.key)
    return {
        "Tickwell-Attempt-Url": f"http://127.0.0.1:{link.port}",
        "tickwell-attempt-token": token,
    }


@pytest.fixture
def record(admin, sent):
    async def read():
        run = ok(await admin.get(f"/v1/runs/{sent.run_id}"))
        return run["state"], run["reason"], (await admin.get(run["log_url"])).text

    return read


async def test_leaving_the_block_reports_success_after_the_whole_log(headers, record):
    async with Reporter(headers) as attempt:
        attempt.log("one")
        attempt.log("x" * 1_500_000 + "\n")
    assert attempt.recorded
    assert await record() == ("succeeded", None, "one\n" + "x" * 1_500_000 + "\n")


async def test_an_exception_is_reported_and_goes_on(headers, record):
    with pytest.raises(OSError, match="no disk"):
        async with Reporter(headers):
            raise OSError("no disk")
    state, reason, log = await record()
    assert (state, reason) == ("queued", "OSError: no disk")
    assert "Traceback" in log


async def test_a_failure_can_be_final(headers, record):
    async with Reporter(headers) as attempt:
        attempt.fail("no such customer\0", retry=False)
    assert await record() == ("dead", "no such customer", "")


async def test_a_heartbeat_brings_word_of_a_cancel(world, sent, headers, record):
    async with Reporter(headers) as attempt:
        await world.cancel(sent)
        await eventually(attempt.stop.is_set)
        attempt.fail("stopped")
    assert (await record())[:2] == ("cancelled", "cancelled")


async def test_an_attempt_that_is_over_stops_the_work(world, sent, headers, record):
    await world.finish(sent, "failed")
    async with Reporter(headers) as attempt:
        assert attempt.stop.is_set()
    assert not attempt.recorded
    assert (await record())[0] == "queued"


@pytest.mark.parametrize("request_to", [b"once only", b'"outcome"'])
async def test_what_is_sent_again_after_a_lost_answer_counts_once(
    link, headers, record, request_to
):
    link.trap = Trap(request_to)
    link.trap.lose = "answer"
    link.trap.released.set()
    async with Reporter(headers) as attempt:
        attempt.log("once only")

        async def logged():
            return (await record())[2]

        await eventually(logged)
    assert link.trap.sprung.is_set() and attempt.recorded
    assert await record() == ("succeeded", None, "once only\n")


async def test_a_repeat_that_overtakes_its_part_counts_once(world, admin, headers, record):
    sent = {"Authorization": f"Bearer {headers['tickwell-attempt-token']}", "Idempotency-Key": "k"}
    for _ in range(2):
        assert (await admin.post("/v1/attempt:log", content="once", headers=sent)).is_success
        await world.sql("UPDATE tickwell.queue SET log_chunks = 0, log_key = NULL")  # not noted yet
    assert (await record())[2] == "once"


async def test_it_gives_up_on_an_api_that_stays_away(link, headers):
    link.cut()

    def work():
        with Reporter(headers, patience_s=0.1) as attempt:
            return attempt

    assert not (await asyncio.to_thread(work)).recorded


def test_a_callback_that_does_not_report_back_is_named_as_the_cause():
    with pytest.raises(TickwellError, match="set reports_back"):
        Reporter({"webhook-id": "run_1"})
