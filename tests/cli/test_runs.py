import os
import subprocess
import termios

import pytest

from tests.support.processes import TICKWELL, Processes
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("team")


def create(tickwell, name, flags):
    tickwell(f"jobs create {name} --at 'in 1d' --max-retries 0 {flags}")


def ended(tickwell, run_id):
    def state():
        now = tickwell(f"runs show {run_id} --json").json["state"]
        return now not in ("queued", "running") and now

    return wait_until(state)


def test_a_failed_run_shows_its_attempt_and_its_log(tickwell, receiver):
    create(tickwell, "a", f"--url {receiver.url('/fail')}")
    assert "neither a run's id nor a job" in tickwell("runs show run_123", status=1).err
    assert "no recent run of a has started" in tickwell("runs logs a", status=1).err
    shown = tickwell("jobs run a --wait", status=1).out
    assert "dead" in shown and "failed" in shown and "500" in shown
    assert tickwell("runs logs a").out == "it broke\n"
    [row] = tickwell("runs list --state dead --since 1h").out.splitlines()[1:]
    assert row.split()[1] == "a" and row.split()[0] in shown


def test_one_dead_run_or_many_are_retried(tickwell, receiver):
    dead = {}
    for name in "abc":
        create(tickwell, name, f"--url {receiver.url('/fail')}")
        dead[name] = tickwell(f"jobs run {name} --wait --json", status=1).json["run_id"]
    del receiver.routes["/fail"]
    assert "--dead" in tickwell("runs retry", status=1).err
    assert tickwell("runs retry --dead --until 1h --json").json["retried"] == 0
    tickwell(f"runs retry {dead['a']}")
    assert "Queued 1 dead run again" in tickwell("runs retry --dead --job b").out
    assert tickwell("runs retry --dead --json").json["retried"] == 1
    assert [ended(tickwell, run_id) for run_id in dead.values()] == ["succeeded"] * 3
    assert tickwell(f"runs logs {dead['a']} --attempt 1").out == "it broke\n"


def test_a_running_run_is_cancelled_and_a_finished_one_is_not(tickwell, receiver):
    create(tickwell, "a", f"--url {receiver.url('/hold')}")
    run_id = tickwell("jobs run a --json").json["run_id"]
    wait_until(lambda: receiver.requests)
    assert run_id in tickwell(f"runs cancel {run_id}").out
    assert ended(tickwell, run_id) == "cancelled"
    receiver.released.set()
    run_id = tickwell("jobs run a --wait --json").json["run_id"]
    assert "succeeded" in tickwell(f"runs cancel {run_id}", status=1).err


def test_a_queued_run_says_what_it_waits_for(tickwell):
    create(tickwell, "a", "--image busybox")
    tickwell("jobs run a")
    assert "waits for a worker" in tickwell("runs list --job a").out
    tickwell("jobs delete a")


def test_a_log_is_shown_as_text_unless_raw(tickwell):
    create(tickwell, "a", r"""--command "printf '\033[2Jé\r\n'" """)
    tickwell("jobs run a --wait")
    assert tickwell("runs logs a").out == "\\x1b[2Jé\n"
    assert tickwell("runs logs a --raw").out == "\x1b[2Jé\r\n"
    assert tickwell("runs logs a --json").json["log"] == "\x1b[2Jé\r\n"


def test_following_shows_a_line_while_the_run_goes_on(tickwell, tmp_path):
    gate = tmp_path / "gate"
    script = f"echo first; until [ -e {gate} ]; do sleep 0.1; done; echo last"
    create(tickwell, "a", f"--command '{script}'")
    run_id = tickwell("jobs run a --json").json["run_id"]
    env = {name: os.environ[name] for name in ("TICKWELL_URL", "TICKWELL_TOKEN")}
    with Processes(tmp_path, env | {"PYTHONUNBUFFERED": None}) as processes:
        follower = processes.start("runs", "logs", run_id, "--follow")
        follower.wait_for_output("first")
        gate.touch()
        assert (follower.wait(), follower.output) == (0, "first\nlast\n")


def test_a_secret_goes_from_standard_input_to_the_job(tickwell, receiver):
    assert "hunter2" not in tickwell("secrets set key", stdin=b"hunter2\r\n").out
    create(tickwell, "a", f"--url {receiver.url()} -H 'X-Key: <${{secrets.key}}>'")
    tickwell("jobs run a --wait")
    assert receiver.requests[0].headers["X-Key"] == "<hunter2>"
    assert "key" in tickwell("secrets list").out
    tickwell("secrets delete key")
    assert tickwell("secrets list --json").json == {"secrets": []}


def test_at_a_terminal_a_secret_is_asked_for_and_not_echoed(tickwell):
    ours, theirs = os.openpty()
    command = [TICKWELL, "secrets", "set", "key"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, start_new_session=True) as process:
        os.close(theirs)
        wait_until(lambda: not termios.tcgetattr(ours)[3] & termios.ECHO)
        os.write(ours, b"hunter2\n")
    shown = os.read(ours, 1000)
    os.close(ours)
    assert process.returncode == 0 and b"Value" in shown and b"hunter2" not in shown
    assert "key" in tickwell("secrets list").out


@pytest.mark.parametrize(
    "words, stdin, cause",
    [("a hunter2", b"", "history"), ("a", b"\n", "empty"), ("a", b"\xff", "not UTF-8")],
)
def test_a_secret_given_wrongly_is_refused_and_not_repeated(tickwell, words, stdin, cause):
    refused = tickwell(f"secrets set {words}", stdin=stdin, status=1).err
    assert cause in refused and "hunter2" not in refused


def test_a_list_of_runs_is_for_one_job_only(tickwell):
    assert "two jobs" in tickwell("runs list a --job b", status=1).err
