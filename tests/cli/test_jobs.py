from datetime import UTC, datetime, timedelta

import pytest

from tests.support.waiting import wait_until
from tickwell.client import Client

pytestmark = pytest.mark.usefixtures("team")

LATER = "--at 'in 1d'"
NOWHERE = "http://127.0.0.1:9/"  # for jobs that do not come due


def test_a_create_says_the_schedule_in_words_and_the_next_runs(tickwell):
    shown = tickwell(
        f"jobs create report --schedule '0 9 * * 7' --tz Asia/Tokyo --url {NOWHERE} "
        "--start-at 2040-01-01 --end-at 2040-01-10"
    ).out
    assert "Created report (job_" in shown and "Sunday" in shown
    assert "Sun 2040-01-01 09:00:00 JST" in shown and "Sun 2040-01-08 09:00:00 JST" in shown
    assert "2040-01-15" not in shown


@pytest.mark.parametrize("name", ["spread", ""])
@pytest.mark.parametrize("schedule", ["monthly", "'@every 7h'"])
def test_the_runs_shown_are_those_that_the_server_will_fire(tickwell, name, schedule):
    job = tickwell(f"jobs create {name} -s {schedule} --command true --json").json
    first = datetime.fromisoformat(job["next_run_at"])
    assert f"{first:%Y-%m-%d %H:%M:%S}" in tickwell(f"jobs show {job['job_id']}").out


def test_typed_values_become_the_apis(tickwell):
    before = datetime.now(UTC)
    job = tickwell(
        f"jobs create --at 'in 10m' --url {NOWHERE} --timeout 2h --retry-backoff 90 --jitter 1m30s "
        "--priority high --overlap SKIP --max-retries 0 --args '{\"a\": [1]}' -H 'X-A: b: c' --json"
    ).json
    start = datetime.fromisoformat(job["run_at"]) - timedelta(minutes=10)
    assert before <= start <= datetime.now(UTC) + timedelta(seconds=1)
    expected = {"timeout_s": 7200, "retry_backoff_s": 90, "jitter_s": 90, "priority": 8}
    expected |= {"overlap": "skip", "max_retries": 0, "args": {"a": [1]}}
    assert job | expected == job and job["target"]["headers"] == {"X-A": "b: c"}


def test_a_command_beside_an_image_runs_in_it(tickwell):
    job = tickwell(f"jobs create {LATER} --image busybox --command 'echo hi' -e A=b=c --json").json
    expected = {"type": "container", "command": ["sh", "-c", "echo hi"], "env": {"A": "b=c"}}
    assert job["target"] | expected == job["target"]


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--command true", "--schedule"),
        (LATER, "--url"),
        (f"{LATER} -s @daily --command true", "not both"),
        (f"{LATER} --url {NOWHERE} --command true", "--command is for"),
        (f"{LATER} --command true -H A:b", "--header is for http"),
        (f"{LATER} --command true --timeout soon", "--timeout: 'soon' is not a duration"),
        (f"{LATER} --command true --timeout 8d", "timeout_s"),
        (f"{LATER} --command true --env A", "NAME=VALUE"),
        (f"{LATER} --command true --args nope", "--args: not JSON"),
        (f"{LATER} --command '\udcff'", "surrogate"),
        ("--at '2030-03-31 02:30' --tz Europe/Berlin --command true", "does not exist"),
        ("--at '2030-10-27 02:30' --tz Europe/Berlin --command true", "occurs twice"),
        ("--at tomorrow --command true", "'in 10m'"),
        ("-s '* * *' --command true", "five cron fields"),
        ("--file missing.yaml", "cannot read missing.yaml"),
    ],
)
def test_a_wrong_create_names_its_cause_and_makes_nothing(tickwell, flags, cause):
    assert cause in tickwell(f"jobs create a {flags}", status=1).err
    assert tickwell("jobs list --json").json == {"jobs": []}


def test_a_file_gives_the_job_and_flags_win(tickwell):
    text = f"name: no\r\nschedule: */5 * * * *\r\ntarget: {NOWHERE}\r\ntimeout_s: 2m\r\npriority: 1"
    line = "jobs create --file - --priority 7 --method put --paused --json"
    job = tickwell(line, stdin=text.encode("utf-16")).json
    expected = {"name": "no", "schedule": "*/5 * * * *", "timeout_s": 120, "priority": 7}
    assert job | expected == job
    assert (job["target"]["url"], job["target"]["method"]) == (NOWHERE, "PUT")


def test_a_file_of_many_jobs_is_pointed_to_apply(tickwell):
    refused = tickwell("jobs create -f -", stdin=b"jobs: [{name: a}, {name: b}]", status=1)
    assert "tickwell apply" in refused.err


@pytest.mark.parametrize("field", ["job", "if_match", "shedule"])
def test_an_unknown_field_in_a_file_is_refused_by_line(tickwell, field):
    tickwell(f"jobs create a {LATER} --command true")
    refused = tickwell("jobs edit a -f -", stdin=f"tz: UTC\n{field}: x".encode(), status=1)
    assert f"line 2: error: {field}: unknown field" in refused.err


def test_an_edit_keeps_what_it_does_not_mention(tickwell):
    tickwell(f"jobs create a {LATER} --tz Asia/Tokyo --command true -e A=1 -e B=2 --description d")
    job = tickwell("jobs edit a -e C=3 --clear target.env.A --at '2040-01-01 09:00' --json").json
    assert (job["target"]["command"], job["target"]["env"]) == ("true", {"B": "2", "C": "3"})
    assert (job["run_at"], job["description"]) == ("2040-01-01T00:00:00Z", "d")
    job = tickwell(f"jobs edit a -s @yearly --url {NOWHERE} --clear description --json").json
    assert (job["run_at"], job["description"], job["target"]["type"]) == (None, None, "http")
    assert "say what to change" in tickwell("jobs edit a", status=1).err
    assert "--clear" in tickwell("jobs edit a --clear target.env.A", status=1).err


@pytest.mark.parametrize("name", ["a/b ?#%2F", "[bold]é:pause", "..."])
def test_a_job_is_steered_by_its_name_whatever_that_holds(tickwell, name):
    job_id = tickwell(f"jobs create '{name}' {LATER} --command true --json").json["job_id"]
    assert tickwell(f"jobs pause '{name}'").out == f"Paused {name} ({job_id})\n"
    assert name in tickwell("jobs list --state paused").out
    assert tickwell(f"jobs resume {job_id} --catch-up skip --json").json["state"] == "active"
    tickwell(f"jobs delete '{name}'")
    assert tickwell(f"jobs show '{name}'", status=1).err.startswith("Error: ")


def test_a_long_list_says_that_there_is_more_and_json_has_it_all(tickwell):
    job = {"run_at": "2040-01-01", "target": NOWHERE}
    with Client() as client:
        client.jobs.create_many({"name": f"job-{n}", **job} for n in range(60))
    shown = tickwell("jobs list")
    assert len(shown.out.splitlines()) == 1 + 50 and "--limit" in shown.err
    assert len(tickwell("jobs list --json").json["jobs"]) == 60
    assert len(tickwell("jobs list job-1 --json").json["jobs"]) == 11
    assert len(tickwell("jobs list -n 3 --json").json["jobs"]) == 3


def test_an_audit_fails_when_a_tick_is_missing(tickwell, receiver, installation, postgres):
    job_id = tickwell(f"jobs create a -s '* * * * * *' --url {receiver.url()} --json").json[
        "job_id"
    ]
    runs = wait_until(lambda: tickwell("runs list a --state succeeded --json").json["runs"])
    assert "Every tick is accounted for" in tickwell("jobs audit a --since 1h").out
    lost = runs[-1]["due_at"]
    postgres.sql(
        f"DELETE FROM tickwell.runs WHERE job_id = {int(job_id[4:], 16)} AND due_at = '{lost}'",
        database=installation.database_url.rpartition("/")[2],
    )
    assert lost.replace("T", " ") in tickwell("jobs audit a", status=1).out
    assert tickwell("jobs audit a --json", status=1).json["missing"] == [lost]
    tickwell("jobs delete a")


def test_events_say_which_token_changed_what(tickwell):
    tickwell(f"jobs create nightly {LATER} --command true")
    tickwell("jobs pause nightly")
    tickwell(f"jobs create other {LATER} --command true")
    newest = tickwell("events --job nightly").out.splitlines()[1]
    assert all(word in newest for word in ("tester", "pause", "nightly"))
    assert len(tickwell("events -n 2 --json").json["events"]) == 2
