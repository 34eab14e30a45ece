"""Record this release for later ones to be tested against: python -m tests.compatibility.snapshot

It stores the public surface, and a small database with every kind of job and state of run,
together with what the API says about them, and what the running release sends out. A released
snapshot is never made again.
"""

import asyncio
import gzip
import hashlib
import json
import subprocess
import tempfile
from datetime import timedelta
from importlib.metadata import version
from importlib.resources import files

from tests.compatibility import behaviour
from tests.compatibility.behaviour import RELEASES
from tests.compatibility.surface import surface
from tests.conftest import ADMIN_TOKEN, SECRET_KEY
from tests.support.api import create, ok, open_api, walk
from tests.support.clock import Clock
from tests.support.postgres import Postgres, binaries
from tests.support.processes import TICKWELL
from tests.support.world import World
from tickwell.settings import Settings
from tickwell.store.db import schema
from tickwell.store.db.database import read_clock
from tickwell.store.installation.migrate import migrate

PUBLIC_URL = "https://tickwell.test"


def migration_digests():
    folder = files("tickwell.store") / "migrations"
    names = schema.known_migrations().values()
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}


async def fill(api):
    """Returns an editor's token."""
    cluster = api.context.cluster
    world = World(cluster, clock := await Clock(cluster.home).install())
    shop = await api.team("shop", allow_commands=True, alert_urls=["json://127.0.0.1:9/alerts"])
    ok(await shop.put("/v1/secrets/KEY", json={"value": "open sesame"}), 204)

    async def act(job, verb, status=200):
        return ok(await shop.post(f"/v1/jobs/{job['job_id']}:{verb}"), status)

    now, later = clock.now.isoformat(), (clock.now + timedelta(days=400)).isoformat()
    await create(shop, name="future", run_at=later, args={"ü": [1, None]}, idempotency_key="once")
    await create(shop, name="hashed", schedule="H H * * *", tz="Europe/Berlin", jitter_s=30)
    await create(shop, run_at=now, target={"type": "container", "image": "busybox", "cpus": 0.5})
    await create(shop, run_at=now, target={"type": "command", "command": "cat", "stdin": "hi"})
    for name, outcome in [("fine", "succeeded"), ("dead", "failed"), ("backing-off", "timed_out")]:
        retries = {"max_retries": int(outcome == "timed_out"), "retry_backoff_s": 600}
        await create(shop, name=name, run_at=now, **retries)
        await world.finish((await world.claim())[0], outcome, log=name.encode())

    signed = {"type": "http", "url": "http://127.0.0.1:9/", "headers": {"Key": "${secrets.KEY}"}}
    ticking = await create(shop, name="ticking", schedule="@every 2s", target=signed)
    await world.live(4)
    await act(ticking, "pause")
    await clock.advance(7)
    await act(ticking, "resume")
    ok(await shop.patch(f"/v1/jobs/{ticking['job_id']}", json={"schedule": "* * * * *"}))
    await world.claim()
    deleted = await create(shop, name="deleted")
    await act(deleted, "run", 201)
    ok(await shop.delete(f"/v1/jobs/{deleted['job_id']}"), 204)
    await act(await create(shop, name="paused", run_at=now), "pause")
    await clock.advance(1)
    await world.keep_up()
    return shop.token


async def fill_further(api):
    """A second team has what else can be stored. Returns the admin's answers about it, by path."""
    groups = {"depot-eng": "owner"}
    depot, own = await api.team("depot", allow_commands=True, groups=groups), "/v1/teams/depot"
    now = await api.context.cluster.home.run(read_clock)
    later, end = ((now + timedelta(days=days)).isoformat() for days in (30, 31))
    pod = {"spec": {"serviceAccountName": "reports", "containers": [{"name": "main"}]}}
    ok(await api.admin.put(f"{own}/pod-templates/reports", json=pod))
    ok(await api.admin.put(f"{own}/channels/pager", json={"url": "json://127.0.0.1:9/pager"}))
    agent = {"role": "agent", "pool": "agent:hosts", "expires_at": end}
    ok(await api.admin.post(f"{own}/tokens", json=agent), 201)
    ok(await depot.put("/v1/limits/partner", json={"concurrency": 2, "rate": 5}))
    ok(await depot.put("/v1/calendars/office", json={"dates": [end[:10]], "weekend": ["SUN"]}))

    auth = {"type": "oidc", "audience": "depot"}
    signed = {"type": "http", "url": "https://127.0.0.1:9/", "auth": auth}
    jobs = {
        "limited": {
            "limit": "partner",
            "limit_key": "a",
            "succeed_on": [200],
            "labels": {"a": "1"},
        },
        "watched": {"succeed_within_s": 600, "alert_to": ["pager"], "calendar": "office"},
        "long": {"target": signed | {"reports_back": True}, "heartbeat_s": 60},
        "pod": {"target": {"type": "container", "image": "busybox", "template": "reports"}},
        "host": {"target": {"type": "command", "command": "ls"}, "pool": "agent:hosts"},
    }
    for name, fields in jobs.items():
        await create(depot, name=name, schedule="0 9 * * *", start_at=later, **fields)
    freeze = {"labels": {"a": "1"}, "from": later, "until": end, "reason": "stocktaking"}
    ok(await depot.post("/v1/freezes", json=freeze), 201)

    paths = [f"{own}{part}" for part in ("", "/tokens", "/channels", "/pod-templates/reports")]
    paths += ["/v1/jobs", "/v1/jobs?label=a=1", "/v1/jobs?search=atch", "/v1/freezes", "/v1/issuer"]
    return await depot_answers(api, [*paths, "/v1/limits/partner", "/v1/calendars/office"])


async def depot_answers(api, paths):
    headers = {"Tickwell-Team": "depot"}
    return {path: ok(await api.admin.get(path, headers=headers)) for path in paths}


async def answers(api, token):
    """What the API says about the first team's jobs and runs, by path."""
    shop = api.with_token(token)
    runs, jobs = await walk(shop, "/v1/runs"), await walk(shop, "/v1/jobs")
    paths = ["/v1/jobs", "/v1/runs", "/v1/events", "/v1/secrets", "/v1/teams/shop"]
    paths += ["/v1/teams/shop/signing-secret"]
    paths += [f"/v1/runs/{run['run_id']}" for run in runs]
    paths += [f"/v1/jobs/{job['job_id']}:audit" for job in jobs]
    states = {run["state"] for run in runs}
    assert states == {"queued", "running", "succeeded", "dead", "cancelled", "skipped"}
    return {path: ok(await shop.get(path)) for path in paths}


async def record(url, folder):
    keys = {"admin_token": ADMIN_TOKEN, "secret_key": SECRET_KEY}
    settings = Settings(database_url=url, public_url=PUBLIC_URL, **keys)
    await migrate(settings)
    async with open_api(settings) as api:
        token = await fill(api)
        stored = {"token": token, "migrations": migration_digests()}
        stored["depot"] = await fill_further(api)
        stored["answers"] = await answers(api, token)
        lines = sorted(surface(ok(await api.anonymous.get("/openapi.json"))))
    dump = subprocess.check_output([binaries().path("pg_dump"), "--no-owner", url], text=True)
    # Lines that only the newest psql understands, and which guard against hostile dumps.
    kept = [each for each in dump.splitlines(True) if not each.startswith(("\\restr", "\\unrestr"))]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "database.sql.gz").write_bytes(gzip.compress("".join(kept).encode(), mtime=0))
    (folder / "stored.json.gz").write_bytes(gzip.compress(json.dumps(stored).encode(), mtime=0))
    (folder / "surface.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres(scratch) as postgres:
        asyncio.run(record(postgres.create_database("release"), RELEASES / version("tickwell")))
    behaviour.record(TICKWELL)
