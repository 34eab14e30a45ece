"""A fresh `tickwell serve` with default settings, and what benchmarks ask of it."""

import asyncio
import itertools
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import asyncpg
import httpx
import psutil

from tests.support.processes import Processes, free_port
from tickwell.store.jobs.definitions import JOB_COLUMNS

_ADMIN_TOKEN = "admin-token-of-the-benchmarks-0123456789"
_BATCH = 1000


def say(text):
    print(f"{datetime.now(UTC):%H:%M:%S}  {text}", flush=True)


def sleep_until(instant):
    time.sleep(max(0, instant - time.time()))


def daily_at(second, zone=UTC):
    """A schedule that ticks at this Unix time."""
    return f"{datetime.fromtimestamp(second, zone):%S %M %H} * * *"


class Rig:
    def __init__(self, workers=2, env=None):
        self._workers = workers
        self._env = {"TICKWELL_ADMIN_TOKEN": _ADMIN_TOKEN} | (env or {})
        self._port = free_port()
        self._stack = ExitStack()

    def __enter__(self):
        self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        no_engine = {"TICKWELL_DOCKER_URL": f"unix://{self.folder}/no-engine.sock"}
        self.processes = self._stack.enter_context(Processes(self.folder, no_engine | self._env))
        self.api = self._stack.enter_context(
            httpx.Client(
                base_url=f"http://127.0.0.1:{self._port}",
                headers={"Authorization": f"Bearer {_ADMIN_TOKEN}"},
                timeout=120,
                trust_env=False,
            )
        )
        self.start()
        self.database_url = f"postgresql://tickwell@/tickwell?host={self.folder}/data/postgres"
        return self

    def __exit__(self, *_):
        self.serve.stop()
        for line in self.serve.output.splitlines():
            if '"level": "error"' in line or '"level": "warning"' in line:
                say(f"serve logged: {line[:600]}")
        self._stack.close()

    def start(self):
        flags = ["--port", self._port, "--data-dir", self.folder / "data"]
        self.serve = self.processes.start("serve", *flags, "--workers", self._workers)
        self.serve.wait_for_output("is ready")

    def team(self, name, **limits):
        self.api.post("/v1/teams", json={"name": name, **limits}).raise_for_status()
        return name

    def create(self, team, jobs):
        def send(batch):
            headers = {"Tickwell-Team": team}
            reply = self.api.post("/v1/jobs:batchCreate", json={"jobs": batch}, headers=headers)
            assert reply.status_code == 201, reply.text[:1000]

        jobs = iter(jobs)
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(send, iter(lambda: list(itertools.islice(jobs, _BATCH)), [])))

    def multiply(self, times):
        """Copy every job in SQL, which is quicker than the API, until there are so many of each."""
        own = {"job_id": "nextval('tickwell.job_serials') * 1024 + floor(random() * 1024)::integer"}
        values = ", ".join(own.get(name.strip('"'), name) for name in JOB_COLUMNS.split(", "))
        self.sql(
            f"""
            INSERT INTO tickwell.jobs ({JOB_COLUMNS})
            SELECT {values} FROM tickwell.jobs, generate_series(2, {times}) ORDER BY team_id
            """
        )

    def sql(self, query, *args):
        async def fetch():
            connection = await asyncpg.connect(self.database_url)
            try:
                return await connection.fetch(query, *args)
            finally:
                await connection.close()

        return asyncio.run(fetch())

    def roles(self):
        """Each process of the installation, with its role."""
        serve = psutil.Process(self.serve.pid)
        yield "serve", serve
        for process in serve.children(recursive=True):
            with suppress(psutil.Error):
                words = process.cmdline()
                roles = [role for role in ("api", "scheduler", "worker") if role in words]
                yield (
                    "postgres" if "postgres" in process.name() else (roles or ["other"])[0],
                    process,
                )

    def cpu_s(self, processes=None):
        used = Counter()
        for role, process in processes or self.roles():
            with suppress(psutil.Error):
                used[role] += sum(process.cpu_times()[:4])
        return used

    def memory_mb(self, field="VmHWM"):
        """Of the largest worker and the scheduler: by default their peak resident size."""
        sizes = Counter()
        for role, process in self.roles():
            if role in ("worker", "scheduler"):
                status = Path(f"/proc/{process.pid}/status").read_text()
                size = int(status.partition(f"{field}:")[2].split()[0]) // 1024
                sizes[role] = max(sizes[role], size)
        return dict(sizes)

    def idle_percent(self, seconds):
        """Of one core, for all processes and PostgreSQL together."""
        before = self.cpu_s()
        time.sleep(seconds)
        return {role: round(100 * s / seconds, 2) for role, s in (self.cpu_s() - before).items()}

    def probe(self, team, url, start, seconds, per_second=10, **fields):
        """Give a team a few runs in each second of a period. Returns how many that makes."""
        period = {
            "start_at": datetime.fromtimestamp(start, UTC).isoformat(),
            "end_at": datetime.fromtimestamp(start + seconds - 1, UTC).isoformat(),
        }
        job = {"schedule": "* * * * * *", "target": url, **period, **fields}
        self.create(team, [job] * per_second)
        return seconds * per_second
