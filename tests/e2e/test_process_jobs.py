"""Commands and containers through a real API, scheduler, worker, engine and S3 server."""

import socket
import subprocess

import pytest

from tests.support.docker import BUSYBOX, Engine
from tests.support.job_service import JobService
from tests.support.minio import Minio
from tests.support.postgres import binaries
from tests.support.runners import is_alive
from tests.support.waiting import wait_until

SHORT_LEASE = {"lease_s": 3, "heartbeat_s": 0.5}


@pytest.fixture(scope="module")
def service(new_database, tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as minio:
        env = minio.env | {"TICKWELL_LOG_STORE": minio.url}
        with JobService(tmp_path_factory.mktemp("service"), new_database(), env) as service:
            yield service


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        engine.start()
        yield engine


def command(line, **fields):
    return {"type": "command", "command": line, **fields}


def container(line, **fields):
    return {"type": "container", "image": BUSYBOX, "command": line, **fields}


class TestOnOneWorker:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def worker(cls, service, engine):
        worker = service.worker(docker_url=engine.url)
        yield
        assert worker.stop() == 0

    def test_the_timeout_ends_a_job_or_a_pull_that_hangs(self, service):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            slow_pull = container("true", image=f"127.0.0.1:{silent.getsockname()[1]}/app")
            targets = [command("sleep 600"), container("sleep 600"), slow_pull]
            for run_id in [service.submit(target, timeout_s=1) for target in targets]:
                run = service.ended(run_id)
                assert (run.state, run.attempts[0].outcome) == ("dead", "timed_out")

    def test_a_run_is_cancelled_only_once_its_children_are_gone(self, service):
        run_id = service.submit(command("sh -c 'trap \"\" TERM; echo $$; sleep 600' & wait"))
        stubborn = int(service.printed(run_id))
        service.client.runs.cancel(run_id)
        assert service.ended(run_id).state == "cancelled"
        assert not is_alive(stubborn)

    def test_each_attempt_of_a_container_keeps_its_output_and_exit_code(self, service, engine):
        target = container("echo try $TICKWELL_ATTEMPT; exit $((10 + TICKWELL_ATTEMPT))")
        run = service.ended(service.submit(target, max_retries=1, retry_backoff_s=0.1))
        assert [attempt.exit_code for attempt in run.attempts] == [11, 12]
        assert [service.log(run.run_id, number) for number in (1, 2)] == ["try 1\n", "try 2\n"]
        assert run.log_url.endswith(f"/v1/runs/{run.run_id}/logs")
        assert engine.containers() == []

    @pytest.mark.parametrize("kind", [command, container])
    def test_a_secret_reaches_the_job_and_nothing_else(self, service, kind):
        service.client.secrets.set("PASSWORD", "correct-horse")
        line = 'echo "$P is ${#P} long"; "$P"'
        run = service.ended(service.submit(kind(line, env={"P": "${secrets.PASSWORD}"})))
        # An engine keeps no order between a container's two streams.
        assert "*** is 13 long" in service.log(run.run_id).splitlines()
        assert "***" in run.attempts[0].error
        pg_dump = [binaries().path("pg_dump"), service.env["TICKWELL_DATABASE_URL"]]
        dump = subprocess.check_output(pg_dump, text=True)
        seen = dump + service.log(run.run_id) + run.model_dump_json() + service.output()
        assert "correct-horse" not in seen
        assert b"correct-horse".hex() not in dump

    def test_following_a_log_shows_lines_while_the_job_runs(self, service, tmp_path):
        line = f"echo first; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo last"
        follower = service.start("runs", "logs", service.submit(command(line)), "--follow")
        follower.wait_for_output("first\n")
        (tmp_path / "go").touch()
        assert follower.wait() == 0
        assert "first\nlast\n" in follower.output


def test_a_container_run_waits_for_a_worker_until_an_engine_appears(service):
    with Engine() as late:
        worker = service.worker(docker_url=late.url)
        run_id = service.submit(container("true"), max_retries=20, retry_backoff_s=0.2)
        assert service.ended(service.submit(command("true"))).state == "succeeded"
        wait_until(lambda: service.client.runs.get(run_id).waiting_for == "worker")
        assert service.client.runs.get(run_id).attempts == []
        late.start()  # The image comes a moment after the engine, hence the retries.
        assert service.ended(run_id).state == "succeeded"
        worker.stop()


def test_nothing_of_a_killed_worker_runs_on_beside_the_retry(service, engine):
    doomed = service.worker(docker_url=engine.url, **SHORT_LEASE)
    in_shell = service.submit(command("sleep 600 & echo $!; wait"))
    in_container = service.submit(container("echo up; sleep 600"))
    grandchild = int(service.printed(in_shell))
    service.printed(in_container)
    [orphan] = engine.containers()

    doomed.kill()
    wait_until(lambda: not is_alive(grandchild))
    successor = service.worker(docker_url=engine.url, drain_s=0)
    service.printed(in_container, attempt=2)

    [retry] = engine.containers()
    assert retry["Id"] != orphan["Id"]
    assert service.client.runs.get(in_container).attempts[0].outcome == "lost"
    assert service.log(in_container, attempt=1) == "up\n"
    for run_id in (in_shell, in_container):
        service.client.runs.cancel(run_id)
    assert successor.stop() == 0
    assert engine.containers() == []


def test_a_killed_workers_container_is_swept_though_no_retry_comes(service, engine):
    doomed = service.worker(docker_url=engine.url, **SHORT_LEASE)
    run_id = service.submit(container("echo up; sleep 600"))
    service.printed(run_id)
    doomed.kill()
    service.client.runs.cancel(run_id)
    successor = service.worker(docker_url=engine.url)
    wait_until(lambda: engine.containers() == [])
    assert service.ended(run_id).state == "cancelled"
    successor.stop()
