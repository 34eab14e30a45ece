"""`AsyncClient` runs the code of `Client`, so these try what its wire does differently."""

import asyncio
import threading

import pytest

from tests.client.test_session import JOB_ID, RUN, RUN_ID, answer, refusal
from tickwell_client import AsyncClient, Client, NotFound, TickwellError, Unreachable


@pytest.fixture
async def client(receiver):
    async with AsyncClient(receiver.url(), "a-token", retries=1) as opened:
        yield opened


async def test_calls_wait_side_by_side(client, receiver):
    all_here = threading.Barrier(3, timeout=20)
    receiver.routes[f"/v1/runs/{RUN_ID}"] = lambda *_: (all_here.wait(), answer(RUN))[1]
    runs = await asyncio.gather(*(client.runs.get(RUN_ID) for _ in range(3)))
    assert [run.job_id for run in runs] == [JOB_ID] * 3


async def test_a_call_is_repeated_with_its_key(client, receiver):
    answers = [refusal(503), answer(RUN)]
    receiver.routes[f"/v1/jobs/{JOB_ID}:run"] = lambda *_: answers.pop(0)
    assert (await client.jobs.run(JOB_ID)).run_id == RUN_ID
    first, second = (request.headers["Idempotency-Key"] for request in receiver.requests)
    assert first == second


async def test_waiting_for_a_run_can_be_cancelled(client, receiver):
    receiver.routes[f"/v1/runs/{RUN_ID}"] = lambda *_: answer(RUN)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.runs.wait(RUN_ID), 0.2)
    assert (await client.runs.get(RUN_ID)).state == "queued"


async def test_a_list_fetches_pages_until_its_limit(client, receiver):
    for path in ("/v1/runs?limit=3", "/v1/runs?limit=3&cursor=more"):
        receiver.routes[path] = lambda *_: answer({"runs": [RUN, RUN], "next_cursor": "more"})
    assert [run.run_id async for run in client.runs.list(limit=3)] == [RUN_ID] * 3
    assert len(receiver.requests) == 2


async def test_a_log_streams_and_its_refusal_is_read(client, receiver):
    answers = [(200, b"one\ntwo\n", {}), refusal(404)]
    receiver.routes[f"/v1/runs/{RUN_ID}/logs"] = lambda *_: answers.pop(0)
    assert b"".join([piece async for piece in client.runs.logs(RUN_ID)]) == b"one\ntwo\n"
    with pytest.raises(NotFound, match="refused with 404"):
        await anext(client.runs.logs(RUN_ID))


async def test_a_hang_up_is_unreachable(client, receiver):
    receiver.routes["/v1/whoami"] = lambda *_: None
    with pytest.raises(Unreachable, match="No answer"):
        await client.whoami()


async def test_the_blocking_client_works_inside_a_running_loop(receiver):
    receiver.routes["/v1/runs?limit=1000"] = lambda *_: answer({"runs": [RUN]})
    with Client(receiver.url(), "a-token") as blocking:
        assert [run.run_id for run in blocking.runs.list()] == [RUN_ID]


async def test_a_call_from_another_loop_is_refused_unsent(client, receiver):
    receiver.routes[f"/v1/runs/{RUN_ID}"] = lambda *_: answer(RUN)
    await client.runs.get(RUN_ID)
    with pytest.raises(TickwellError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, client.runs.cancel(RUN_ID))
    assert len(receiver.requests) == 1
    assert (await client.runs.get(RUN_ID)).run_id == RUN_ID
