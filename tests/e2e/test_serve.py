"""`tickwell serve` with real processes and real signals."""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import sys

import httpx
import psutil
import pytest

from tests.support.processes import TICKWELL, Processes, free_port
from tests.support.programs import require
from tests.support.waiting import wait_until
from tickwell.client import Client

READY = "Ctrl-C stops it."


class Host(Processes):
    """One user's machine, with one data folder."""

    def __init__(self, folder):
        super().__init__(folder, {"TICKWELL_DOCKER_URL": f"unix://{folder}/no-engine.sock"})
        self.data = folder / "home/.local/share/tickwell"
        self.port = free_port()

    def serve(self, workers="1", **options):
        self.server = self.start("serve", "--port", self.port, "--workers", workers, **options)
        self.server.wait_for_output(READY)
        self.client = Client(f"http://127.0.0.1:{self.port}", self.read("admin-token"))
        return self.server

    def read(self, name):
        return (self.data / name).read_text().strip()

    def children(self, word=""):
        found = []
        for child in psutil.Process(self.server.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if any(argument.endswith(word) for argument in child.cmdline()):
                    found.append(child)
        return found

    def run_now(self, target, **fields):
        job = self.client.jobs.create(target=target, schedule="0 0 29 2 *", **fields)
        return self.client.jobs.run(job.job_id).run_id

    def outcome(self, run_id):
        return self.client.runs.wait(run_id, timeout_s=90).state


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as machine:
        yield machine


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("serve")) as machine:
        machine.serve(env={"TICKWELL_RETENTION": 7})
        yield machine


def test_the_cli_just_works_and_local_mode_runs_commands(running):
    created = running.run("jobs", "create", "hello", "--at", "now", "--command", "echo hello")
    assert created.returncode == 0, created.stderr

    (run,) = wait_until(lambda: list(running.client.runs.list(job="hello", state="succeeded")))
    assert running.run("runs", "logs", run.run_id).stdout == "hello\n"


def test_the_keys_are_private_and_in_no_output(running):
    config = running.folder / "home/.config/tickwell/config.toml"
    for file in (running.data / "admin-token", running.data / "secret-key", config):
        assert file.stat().st_mode & 0o777 == 0o600
    assert running.read("admin-token") not in running.server.output
    assert running.read("secret-key") not in running.server.output


def test_the_banner_has_a_link_that_signs_in(running):
    link = re.search(r"Console +(\S+)", running.server.output)[1]

    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        page = browser.get(link)

    assert (page.status_code, page.url.path) == (200, "/")


def test_the_banners_first_job_runs(running):
    (line,) = re.findall(r"tickwell (jobs create .*)", running.server.output)
    job_id = json.loads(running.run(*shlex.split(line), "--json").stdout)["job_id"]

    wait_until(lambda: list(running.client.runs.list(job=job_id, state="succeeded")))


def test_a_misspelt_setting_gets_one_warning(running):
    assert running.server.output.count('"did_you_mean": "TICKWELL_RETENTION_DAYS"') == 1


def test_a_data_folder_in_use_is_refused(running):
    second = running.run("serve", "--port", free_port())

    assert second.returncode == 1
    assert f"in use by process {running.server.pid}" in second.stderr


def test_a_port_in_use_is_refused_before_anything_is_made(host):
    with socket.create_server(("127.0.0.1", host.port)):
        refused = host.run("serve", "--port", host.port)

    assert refused.returncode == 1
    assert f"Port {host.port} of 127.0.0.1 is in use" in refused.stderr
    assert [path.name for path in host.data.iterdir()] == ["lock"]


def test_a_backup_of_the_running_service_restores_to_a_new_folder(running, host, receiver):
    running.client.jobs.create(name="kept", schedule="@yearly", target=receiver.url())
    file = host.folder / "tickwell.backup"
    assert running.run("backup", file).returncode == 0

    key = {"TICKWELL_SECRET_KEY": running.read("secret-key")}
    restored = host.run("restore", file, env=key)
    assert "Jobs that will catch up" in restored.stdout, restored.stderr
    host.serve()

    assert host.outcome(host.client.jobs.run("kept").run_id) == "succeeded"


def test_backup_finds_the_folder_that_serve_was_given(host):
    server = host.start("serve", "--port", host.port, "--data-dir", host.folder / "own")
    server.wait_for_output(READY)

    done = host.run("backup", host.folder / "tickwell.backup")

    assert done.returncode == 0, done.stderr
    assert f"Backing up {host.folder / 'own'}" in done.stderr


def test_every_child_that_is_killed_comes_back(running, receiver):
    for word in ("/postgres", "api", "scheduler", "worker"):
        (victim,) = running.children(word)
        victim.kill()
        wait_until(lambda word=word, victim=victim: set(running.children(word)) - {victim})

    def is_ready():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{running.port}/readyz", trust_env=False).is_success

    wait_until(is_ready)
    assert running.outcome(running.run_now(receiver.url())) == "succeeded"


def test_after_kill_9_nothing_lingers_and_everything_comes_back(host, receiver):
    quick = {"TICKWELL_LEASE_S": 2, "TICKWELL_HEARTBEAT_S": 0.5, "TICKWELL_BUCKET_LEASE_S": 1}
    host.serve(env=quick)
    run_id = host.run_now(receiver.url("/hold"), max_retries=0)
    wait_until(lambda: receiver.requests)
    family = psutil.Process(host.server.pid).children(recursive=True)

    host.server.kill()
    receiver.released.set()
    host.serve(env=quick)

    wait_until(lambda: all(map(is_gone, family)))
    assert host.outcome(run_id) == "succeeded"


def test_ctrl_c_lets_runs_finish_and_stops_everything_as_an_ordinary_user(host, receiver):
    # Root may be the only one who can reach this Python, so it takes another name to run it.
    ordinary = [require("unshare"), "--map-user=1000"] if os.geteuid() == 0 else []
    options = {"program": [*ordinary, TICKWELL], "env": {"TICKWELL_DRAIN_S": 600}}
    server = host.serve(**options)
    run_id = host.run_now(receiver.url("/hold"))
    wait_until(lambda: receiver.requests)
    family = psutil.Process(server.pid).children(recursive=True)

    os.killpg(server.pid, signal.SIGINT)
    server.wait_for_output("draining")
    receiver.released.set()

    assert server.wait() == 0
    assert all(map(is_gone, family))
    assert "Traceback" not in server.output
    host.serve(workers="0", **options)
    run = host.client.runs.get(run_id)
    assert (run.state, run.attempt) == ("succeeded", 1)


def test_a_second_ctrl_c_hurries_and_a_wrong_key_then_stops_the_start(host, receiver):
    server = host.serve(env={"TICKWELL_DRAIN_S": 600})
    host.run_now(receiver.url("/hold"))
    wait_until(lambda: receiver.requests)

    server.send(signal.SIGINT)
    server.wait_for_output("draining")
    server.send(signal.SIGINT)
    assert server.wait() == 0

    (host.data / "secret-key").unlink()
    refused = host.run("serve", "--port", host.port)
    assert refused.returncode == 1
    assert "TICKWELL_SECRET_KEY is not the key" in refused.stderr
    assert not (host.data / "secret-key").exists()


def test_with_a_database_url_it_starts_no_database_and_is_not_in_local_mode(host, database_url):
    public_url = "https://tickwell.example.com"
    host.serve(env={"TICKWELL_DATABASE_URL": database_url, "TICKWELL_PUBLIC_URL": f"{public_url}/"})

    assert f"{public_url}/sign-in?" in host.server.output
    assert host.client.teams.get("default").allow_commands is False
    assert not (host.data / "postgres").exists()
    assert host.server.stop() == 0


def test_workers_grow_under_a_backlog_and_shrink_without_cutting_a_run(host, tmp_path):
    impatient = "import tickwell.local.scaling as s; s.SHRINK_AFTER_S = 1; import tickwell.__main__"
    host.serve(
        workers="1:3",
        program=[sys.executable, "-c", impatient],
        env={"TICKWELL_COMMAND_SLOTS": 2, "TICKWELL_DRAIN_S": 0},
    )

    def waiting_for(gate):
        command = f"until [ -e {tmp_path / gate} ]; do sleep 0.2; done"
        return host.run_now({"type": "command", "command": command})

    def running_runs():
        return len(list(host.client.runs.list(state="running")))

    run_ids = [waiting_for("first") for _ in range(5)]
    wait_until(lambda: running_runs() == 5)
    run_ids.append(waiting_for("last"))
    wait_until(lambda: running_runs() == 6)
    assert len(host.children("worker")) == 3

    (tmp_path / "first").touch()
    host.server.wait_for_output('"before": 3')
    host.server.wait_for_output('"after": 1')
    (tmp_path / "last").touch()

    wait_until(lambda: len(host.children("worker")) == 1)
    runs = [host.client.runs.wait(run_id, timeout_s=90) for run_id in run_ids]
    assert [(run.state, run.attempt) for run in runs] == [("succeeded", 1)] * 6
