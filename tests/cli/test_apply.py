import json
from pathlib import Path

import pytest

from tests.support.waiting import wait_until
from tickwell.cli import plan
from tickwell.client import Client

SAMPLES = Path(__file__).parents[1] / "importers" / "samples"
URL = "http://127.0.0.1:9/hook"


def job(name, **fields):
    return {"name": name, "schedule": "0 9 1 1 *", "start_at": "2090-01-01", "target": URL} | fields


@pytest.fixture
def client(team):
    with Client() as connected:
        yield connected


@pytest.fixture
def apply(tickwell, client):
    def run(jobs, options="", **expected):
        text = json.dumps({"jobs": jobs}, indent=1)
        return tickwell(f"apply - {options}", stdin=text.encode(), **expected)

    return run


def names(client):
    return sorted(each.name for each in client.jobs.list())


def actions(outcome):
    return {each["name"]: each["action"] for each in outcome.json["jobs"]}


def test_a_second_apply_changes_nothing(apply, client):
    jobs = [job("a"), job("b", schedule="@every 1h", args={"n": 1e20}), job("c", schedule="daily")]
    assert "3 created" in apply(jobs).out
    before = [client.jobs.get(name).etag for name in "abc"]

    assert apply(jobs).out == "No changes: 3 unchanged.\n"
    assert [client.jobs.get(name).etag for name in "abc"] == before


def test_omitted_fields_are_reset_but_an_operators_pause_survives(apply, client):
    apply([job("a", max_retries=9)])
    client.jobs.pause("a")

    apply([job("a")])
    assert (client.jobs.get("a").max_retries, client.jobs.get("a").paused) == (3, True)
    apply([job("a", paused=False)])
    assert not client.jobs.get("a").paused


def test_a_dry_run_shows_fields_and_next_runs_and_changes_nothing(apply, client):
    apply([job("moved"), job("gone"), job("same")], "--set git")
    moved = job("moved", schedule="30 7 * * MON", target=URL + "2")

    shown = apply([moved, job("same"), job("new")], "--set git --prune --dry-run").out

    for line in [
        "~ moved",
        'schedule: "0 9 1 1 *" -> "30 7 * * MON"',
        f'target.url: "{URL}" -> "{URL}2"',
        "next runs were: 2090-01-01 09:00:00Z, 2091-01-01 09:00:00Z",
        "next runs:      2090-01-02 07:30:00Z, 2090-01-09 07:30:00Z",
        "At 07:30 on Monday",
        "+ new",
        "- gone",
        "1 to create, 1 to update, 1 to delete, 1 unchanged",
    ]:
        assert line in shown
    assert names(client) == ["gone", "moved", "same"]
    assert client.jobs.get("moved").schedule == "0 9 1 1 *"


def test_pruning_removes_only_jobs_of_its_own_set(apply, client):
    apply([job("kept"), job("dropped")], "--set ours")
    apply([job("theirs")], "--set other")
    apply([job("loose")])

    assert "needs --set" in apply([], "--prune", status=1).err
    pruned = apply([job("kept")], "--set ours --prune --json")

    assert actions(pruned) == {"kept": "unchanged", "dropped": "deleted"}
    assert names(client) == ["kept", "loose", "theirs"]


def test_an_empty_file_prunes_nothing(apply, tickwell, client):
    apply([job("a")], "--set ours")
    assert "empty" in tickwell("apply - --set ours --prune", status=1).err
    assert names(client) == ["a"]


def test_errors_of_all_files_are_listed_and_nothing_is_changed(tickwell, client, tmp_path):
    one, other = tmp_path / "one.yaml", tmp_path / "other.yaml"
    one.write_text(f"jobs:\n- {json.dumps(job('a'))}\n- {json.dumps(job('b', tz='Mars'))}")
    other.write_text(f"jobs:\n- {json.dumps(job('a'))}")

    errors = tickwell(f"apply {one} {other}", status=1).err

    assert "one.yaml, line 3: error: job 'b': tz" in errors
    assert "other.yaml, line 2: error: job 'a': name: duplicate" in errors
    assert names(client) == []


def test_a_job_that_only_the_server_refuses_stops_the_earlier_requests_too(tickwell, client):
    jobs = [job(f"job-{n}") for n in range(1001)] + [job("last", pool="gpu")]
    text = "jobs:\n" + "".join(f"- {json.dumps(each)}\n" for each in jobs)

    errors = tickwell("apply -", stdin=text.encode(), status=1).err

    assert "stdin, line 1003: error: job 'last': pool" in errors
    assert names(client) == []


def test_requests_that_together_pass_the_quota_change_nothing(
    apply, client, installation, team, monkeypatch
):
    monkeypatch.setattr(plan, "_MOST_JOBS", 2)
    with installation.client() as admin:
        admin.teams.edit(team, max_jobs=3)

    assert "max_jobs of 3" in apply([job(name) for name in "abcd"], status=1).err
    assert names(client) == []
    assert "3 created" in apply([job(name) for name in "abc"]).out


def test_an_apply_that_is_stopped_midway_says_so_and_can_resume(
    apply, client, installation, team, monkeypatch
):
    monkeypatch.setattr(plan, "_MOST_JOBS", 2)
    monkeypatch.setattr(plan, "_check_room", lambda *_: None)  # as if others had used it up since
    jobs = [job(name) for name in "abcd"]
    with installation.client() as admin:
        admin.teams.edit(team, max_jobs=3)
        stopped = apply(jobs, status=1)
        admin.teams.edit(team, max_jobs=4)

    assert "max_jobs" in stopped.err
    assert "2 of 4 changes made" in stopped.err
    wait_until(lambda: "2 created, 2 unchanged" in apply(jobs, status=None).out)


@pytest.mark.parametrize("options", ["", "--json"])
def test_export_then_apply_changes_nothing(apply, tickwell, client, options):
    container = {"type": "container", "image": "busybox", "command": "a\nb", "env": {"A": "no"}}
    apply([job("no", target=container), job("1.10", args=["010", 1.5, None])], "--set git")
    client.jobs.create("once", run_at="2099-01-05 09:00", tz="Asia/Tokyo", target=URL, paused=True)
    client.jobs.create(run_at="2099-01-05 09:00", target=URL)

    exported = tickwell(f"export {options}")

    assert "Left out 1 without a name" in exported.err
    assert tickwell("apply -", stdin=exported.out.encode()).out == "No changes: 3 unchanged.\n"
    assert len(tickwell("export --set git --json").json["jobs"]) == 2


def test_a_jobs_text_cannot_steer_the_terminal(apply):
    assert "\x9b" not in apply([job("a", description="\x9b2J\x1b[2J")], "--dry-run").out


def test_an_imported_crontab_runs_as_it_did_under_cron(tickwell, client):
    crontab = b"GREETING = 'hello there'\n0 0 29 2 * echo \"$GREETING\" 100\\%; cat%a%b\n"
    imported = tickwell("import crontab --tz UTC", stdin=crontab)

    [name] = actions(tickwell("apply - --json", stdin=imported.out.encode()))
    run = client.jobs.run(name)

    wait_until(lambda: client.runs.get(run.run_id).state == "succeeded")
    assert b"".join(client.runs.logs(run.run_id)) == b"hello there 100%\na\nb\n"


def test_imported_cronjobs_can_be_applied(tickwell, client):
    imported = tickwell(f"import kubernetes {SAMPLES / 'cronjobs.yaml'}")
    planned = tickwell("apply - --dry-run --json", stdin=imported.out.encode())
    assert actions(planned) == {"invoices": "created", "backup": "created"}
