"""An API and a scheduler as real processes, for trying container and command jobs from outside."""

from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.support.daemon import answers
from tests.support.postgres import Postgres
from tests.support.processes import Processes, free_port
from tests.support.waiting import DEADLINE_S, wait_until
from tickwell.client import Client

_TOKEN = "admin-token-of-the-job-service-0123456789"


@contextmanager
def fresh_service(env=None):
    """With a database of its own, for use outside pytest."""
    with TemporaryDirectory() as name, Postgres(Path(name) / "postgres") as postgres:
        service = JobService(Path(name), postgres.create_database("jobs"), env)
        service.run("migrate").check_returncode()
        with service:
            yield service


class JobService(Processes):
    """Its workers find no Docker engine unless they are given one."""

    def __init__(self, folder, database_url, env=None):
        self._port = free_port()
        usual = {
            "TICKWELL_DATABASE_URL": database_url,
            "TICKWELL_ADMIN_TOKEN": _TOKEN,
            "TICKWELL_SECRET_KEY": "secret-key-of-the-tests-0123456789",
            "TICKWELL_URL": f"http://127.0.0.1:{self._port}",
            "TICKWELL_TOKEN": _TOKEN,
            "TICKWELL_DOCKER_URL": f"unix://{folder}/no-engine.sock",
        }
        super().__init__(folder, usual | (env or {}))
        self.client = Client(usual["TICKWELL_URL"], _TOKEN)

    def __enter__(self):
        api = self.start("api", "--port", self._port)
        self.start("scheduler")
        with httpx.Client(base_url=self.client.url, trust_env=False) as probe:
            wait_until(lambda: answers(probe, "/readyz") or not api.running)
        assert api.running, api.output
        self.client.teams.edit("default", allow_commands=True)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.close()

    def worker(self, **settings):
        env = {f"TICKWELL_{name.upper()}": value for name, value in settings.items()}
        worker = self.start("worker", "--allow-commands", env=env)
        worker.wait_for_output("worker started")
        return worker

    def submit(self, target, **fields):
        """Make a job and run it by hand. Answers the run's id."""
        never = datetime(2099, 1, 1, tzinfo=UTC)
        job = self.client.jobs.create(target=target, run_at=never, **{"max_retries": 0} | fields)
        return self.client.jobs.run(job.job_id).run_id

    def ended(self, run_id):
        return self.client.runs.wait(run_id, timeout_s=DEADLINE_S)

    def log(self, run_id, attempt=None):
        return b"".join(self.client.runs.logs(run_id, attempt=attempt)).decode()

    def printed(self, run_id, attempt=1):
        """The attempt's log, once there is some."""
        wait_until(lambda: len(self.client.runs.get(run_id).attempts) >= attempt)
        return wait_until(lambda: self.log(run_id, attempt))
