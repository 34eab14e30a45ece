"""The same herd on other schedulers, each tuned as served it best, and on bare sockets.

The schedulers get the same PostgreSQL, with the same settings, as `tickwell serve` does. They
sign nothing and enforce no caps.
"""

import base64
import hmac
import http.client
import json
import multiprocessing
import pickle
import selectors
import socket
import tempfile
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import asyncpg
import pgqueuer
import uvloop
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler

from benchmarks.rig import say, sleep_until
from tickwell.local.database import PrivateDatabase


def run(name, runs, sink):
    main, processes = PEERS[name]
    with tempfile.TemporaryDirectory() as folder:
        database = PrivateDatabase(Path(folder))
        with database.running(), database.url() as database_url:
            due = int(time.time() + 8 + runs / 10_000)
            say(f"{name}: setting up, due in {due - time.time():.0f} s")
            spawn = multiprocessing.get_context("spawn")
            stored = spawn.Event()
            shared = (stored, database_url, sink.url("/herd"), runs, due)
            started = [spawn.Process(target=main, args=(n, *shared)) for n in range(processes)]
            for process in started:
                process.start()
            try:
                assert stored.wait(due - 2 - time.time()), "storing the jobs took too long"
                return sink.wait_for("/herd", runs)
            finally:
                for process in started:
                    process.kill()
                    process.join()


def _run_id(number, due):
    return f"run_{number:016x}_{due * 10**6:014x}"


def _body(run_id):
    return json.dumps({"run_id": run_id, "args": None}).encode()


def _pgqueuer(process, stored, database_url, url, runs, due):
    """Two processes on asyncpg, uvloop and aiohttp; batches of 200, and 400 tasks."""

    async def main():
        queries = pgqueuer.Queries(pgqueuer.AsyncpgDriver(await asyncpg.connect(database_url)))
        if process == 0:
            await queries.install()
            for first in range(0, runs, 2000):
                ids = [_run_id(n, due).encode() for n in range(first, min(runs, first + 2000))]
                wait = timedelta(seconds=due - time.time())
                await queries.enqueue(["post"] * len(ids), ids, [0] * len(ids), [wait] * len(ids))
            await queries.driver.execute("ANALYZE")
            stored.set()
        stored.wait()
        manager = pgqueuer.QueueManager(queries)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=400)) as session:

            @manager.entrypoint("post")
            async def post(job):
                run_id = job.payload.decode()
                async with session.post(url, data=_body(run_id), headers={"webhook-id": run_id}):
                    pass

            await manager.run(timedelta(seconds=1), batch_size=200, max_concurrent_tasks=400)

    uvloop.run(main())


_thread = threading.local()


def post(url, run_id):
    parts = urlsplit(url)
    if not hasattr(_thread, "connection"):
        _thread.connection = http.client.HTTPConnection(parts.hostname, parts.port)
    _thread.connection.request("POST", parts.path, _body(run_id), {"webhook-id": run_id})
    _thread.connection.getresponse().read()


def _apscheduler(_process, stored, database_url, url, runs, due):
    """The PostgreSQL job store, 10 threads with kept connections, and no misfire limit."""
    store = SQLAlchemyJobStore(database_url.replace("postgresql:", "postgresql+psycopg:"))
    scheduler = BackgroundScheduler(
        jobstores={"default": store},
        executors={"default": ThreadPoolExecutor(10)},
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )
    scheduler.start(paused=True)
    when = datetime.fromtimestamp(due, UTC)
    state = scheduler.add_job(post, "date", run_date=when, args=(url, "")).__getstate__()
    scheduler.remove_all_jobs()
    # The rows that add_job would write, without a transaction for each.
    rows = [
        {
            "id": str(n),
            "next_run_time": due,
            "job_state": pickle.dumps(state | {"id": str(n), "args": (url, _run_id(n, due))}),
        }
        for n in range(runs)
    ]
    with store.engine.begin() as connection:
        connection.execute(store.jobs_t.insert(), rows)
    stored.set()
    scheduler.resume()
    threading.Event().wait()


def _sockets(process, stored, _database_url, url, runs, due):
    """The physical limit: two processes that write signed requests, with no database."""
    parts, key = urlsplit(url), b"k" * 32
    numbers = iter(range(process, runs, 2))

    def send(connection):
        if (number := next(numbers, None)) is None:
            return
        run_id = _run_id(number, due)
        body = f'{{"run_id":"{run_id}","args":null}}'
        signature = base64.b64encode(hmac.digest(key, f"{run_id}.{due}.{body}".encode(), "sha256"))
        connection.send(
            f"POST {parts.path} HTTP/1.1\r\nHost: {parts.netloc}\r\nwebhook-id: {run_id}\r\n"
            f"webhook-timestamp: {due}\r\nwebhook-signature: v1,{signature.decode()}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )

    selector = selectors.DefaultSelector()
    connections = [socket.create_connection((parts.hostname, parts.port)) for _ in range(100)]
    stored.set()
    sleep_until(due)
    for connection in connections:
        selector.register(connection, selectors.EVENT_READ)
        send(connection)
    while True:
        for ready, _ in selector.select():
            ready.fileobj.recv(4096)
            send(ready.fileobj)


PEERS = {"pgqueuer": (_pgqueuer, 2), "apscheduler": (_apscheduler, 1), "sockets": (_sockets, 2)}
