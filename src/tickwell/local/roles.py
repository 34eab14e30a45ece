"""The API, the scheduler and the workers of one `serve`, each in a process of its own."""

import asyncio
import itertools
import os
import signal
import sys
import time

import structlog

from tickwell.local.address import Address
from tickwell.local.child import Child
from tickwell.local.supervisor import Supervised, stop_all
from tickwell.settings import Settings, misspelt_variables

log = structlog.get_logger()

# After the drain a worker still has to end its runs and hand them back.
AFTER_DRAIN_S = 20
_API_PATIENCE_S = 10


class Roles:
    def __init__(self, settings: Settings, address: Address, workers: int) -> None:
        self._settings = settings
        self._numbers = itertools.count(1)
        self._liveness_folder = settings.data_dir / "alive"
        self._liveness_folder.mkdir(exist_ok=True)
        for file in self._liveness_folder.glob("worker-*"):
            file.unlink()
        self._api = self._start("api", "api", "--host", address.host, "--port", str(address.port))
        self._scheduler = self._start("scheduler", "scheduler")
        self._workers = [self._start_worker() for _ in range(workers)]
        self._retiring: list[Supervised] = []

    @property
    def processes(self) -> list[Supervised]:
        return [self._api, self._scheduler, *self._workers]

    def tend(self) -> None:
        for process in self.processes:
            process.tend(time.monotonic())
        self._retiring = [worker for worker in self._retiring if worker.running]

    def scale_to(self, workers: int) -> None:
        if workers != len(self._workers):
            log.info("scaling workers", before=len(self._workers), after=workers)
        while len(self._workers) < workers:
            self._workers.append(self._start_worker())
        while len(self._workers) > workers:
            # Nothing presses here, so it may finish its runs however long they take.
            self._retiring.append(self._workers.pop())
            self._retiring[-1].child.send(signal.SIGUSR1)

    async def stop(self, hurry: asyncio.Event) -> None:
        """The API goes last, because runs that are finishing may call it."""
        busy = [self._scheduler, *self._workers, *self._retiring]
        await stop_all(busy, self._settings.drain_s + AFTER_DRAIN_S, hurry)
        await stop_all([self._api], _API_PATIENCE_S, hurry)

    def _start_worker(self) -> Supervised:
        flags = ["--allow-commands"] if self._settings.local_mode else []
        return self._start(f"worker-{next(self._numbers)}", "worker", *flags)

    def _start(self, name: str, role: str, *flags: str) -> Supervised:
        settings = self._settings
        liveness_file = None if role == "api" else self._liveness_folder / name
        warned_of = misspelt_variables()
        env = {key: value for key, value in os.environ.items() if key not in warned_of} | {
            "TICKWELL_DATABASE_URL": settings.required("database_url"),
            "TICKWELL_SECRET_KEY": settings.required("secret_key"),
            "TICKWELL_ADMIN_TOKEN": settings.required("admin_token") if role == "api" else "",
            "TICKWELL_DATA_DIR": str(settings.data_dir),
            "TICKWELL_LOCAL_MODE": str(settings.local_mode).lower(),
            "TICKWELL_PUBLIC_URL": settings.public_url or "",
            "TICKWELL_LIVENESS_FILE": str(liveness_file or ""),
        }
        # -P keeps files in the working folder from passing for our modules.
        command = [sys.executable, "-P", "-m", "tickwell", role, *flags]
        return Supervised(name, lambda: Child(command, env=env), liveness_file)
