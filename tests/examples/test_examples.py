"""The examples, run as their docstrings say, against real processes."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from standardwebhooks import Webhook

from tests.support.installation import running_installation
from tests.support.processes import Process
from tests.support.waiting import wait_until
from tickwell.client import Client
from tickwell.model.ids import format_run_id

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def installation(tmp_path_factory, new_database):
    with running_installation(tmp_path_factory.mktemp("examples"), new_database()) as running:
        yield running


@pytest.fixture
def team(installation):
    name, token = installation.new_team()
    with Client(installation.url, token, team=name) as client:
        yield client, {"TICKWELL_URL": installation.url, "TICKWELL_TOKEN": token}


@contextmanager
def example(name, folder, *arguments, env):
    command = [sys.executable, str(EXAMPLES / name), *map(str, arguments)]
    process = Process(command, folder / f"{name}.log", env=env)
    try:
        yield process
    finally:
        process.kill()


@pytest.fixture
def idempotent(team, tmp_path):
    """The example receiver's URL, its secret, and a function that reads one of its tables."""
    client, _ = team
    secret, file = client.teams.signing_secret(client.team), tmp_path / "work.db"
    env = {"TICKWELL_SIGNING_SECRET": secret}

    def rows(table):
        with closing(sqlite3.connect(file)) as database:
            return database.execute(f"SELECT * FROM {table}").fetchall()

    with example("receiver.py", tmp_path, "--port", 0, "--database", file, env=env) as process:
        yield re.search(r"http://\S+/", process.wait_for_output("/\n"))[0], secret, rows


def test_the_receiver_does_the_work_once_when_its_answer_is_lost(team, idempotent, receiver):
    (client, _), (url, _, rows) = team, idempotent

    def lose_the_first_answer(request, _):
        reply = httpx.post(
            url, content=request.body, headers=dict(request.headers), trust_env=False
        )
        return None if len(receiver.requests) == 1 else (reply.status_code, reply.content, {})

    receiver.routes["/"] = lose_the_first_answer
    client.jobs.create("report", run_at="2040-01-01", target=receiver.url(), retry_backoff_s=0)
    run = client.runs.wait(client.jobs.run("report").run_id)
    assert (run.state, run.attempt) == ("succeeded", 2)
    assert b"already done" in b"".join(client.runs.logs(run.run_id))
    assert [run_id for run_id, _ in rows("reports")] == [run.run_id]
    assert rows("latest") == [(run.job_id, run.run_id, run.fence_token)]


def test_the_receiver_fences_a_straggler_and_refuses_a_forgery(idempotent):
    url, secret, rows = idempotent

    def call(day, fence_token, secret=secret):
        run_id, now = format_run_id(1, datetime(2030, 1, day, tzinfo=UTC)), datetime.now(UTC)
        facts = {"run_id": run_id, "attempt": 1, "fence_token": fence_token}
        body = json.dumps(facts | {"job_name": None, "team": "a", "args": None})
        headers = {"webhook-id": run_id, "webhook-timestamp": str(int(now.timestamp()))}
        headers["webhook-signature"] = Webhook(secret).sign(run_id, now, body)
        return httpx.post(url, content=body, headers=headers, trust_env=False).status_code

    assert [call(2, 20), call(1, 10), call(3, 30, secret="whsec_" + "A" * 32)] == [200, 200, 401]
    assert len(rows("reports")) == 2
    assert [token for *_, token in rows("latest")] == [20]


def test_the_moved_reminder_arrives_and_the_dropped_one_is_gone(team, receiver):
    client, env = team
    subprocess.run([sys.executable, EXAMPLES / "reminders.py", receiver.url()], env=env, check=True)
    wait_until(lambda: client.jobs.get("reminder-1").state == "finished")
    assert [request.json["args"] for request in receiver.requests] == [{"booking": 1}]
    assert [job.name for job in client.jobs.list()] == ["reminder-1"]


def test_the_demo_brings_every_kind_of_run_and_clears_up(installation, tmp_path):
    env = {"TICKWELL_URL": installation.url, "TICKWELL_TOKEN": installation.admin_token}
    with example("demo.py", tmp_path, env=env) as demo, installation.client() as client:
        demo.wait_for_output("are in place")
        for state in ("succeeded", "running", "dead", "skipped"):
            wait_until(lambda state=state: list(client.runs.list(state=state, limit=1)))
        assert [job.name for job in client.jobs.list(state="paused")] == ["demo-newsletter"]
        assert {"billing", "analytics"} <= {team.name for team in client.teams.list()}
        assert demo.stop() == 0, demo.output
        assert list(client.jobs.list()) == []
