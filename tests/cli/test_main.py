import subprocess
import sys

import pytest

from scripts import reference
from tests.support.ports import free_port
from tickwell.cli.main import ENTRIES
from tickwell.worker.main import DEFAULT_SLOTS

HEAVY = {"rich", "httpx", "pydantic", "asyncpg", "fastapi", "yaml", "cronsim", "asyncio"}


# A job's flags come from its model.
@pytest.mark.parametrize(
    "line, needed", [("--help", set()), ("jobs create --help", {"pydantic", "cronsim"})]
)
def test_help_imports_nothing_heavy(line, needed):
    command = [sys.executable, "-X", "importtime", "-m", "tickwell", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "Usage: tickwell" in done.stdout and "typer" in imported
    assert HEAVY & imported <= needed


@pytest.mark.parametrize("name", ENTRIES)
def test_every_listed_command_loads(tickwell, name):
    assert f"  {name} " in tickwell("--help").out
    assert f"Usage: tickwell {name}" in tickwell(f"{name} --help").out


def test_a_restore_refuses_two_databases_for_one_shard(tickwell):
    shards = "--shard east=postgresql://127.0.0.1:9/a --shard east=postgresql://127.0.0.1:9/b"

    assert "two URLs for one name" in tickwell(f"restore none.backup {shards}", status=1).err


def test_a_mistyped_command_gets_a_suggestion(tickwell):
    assert "Did you mean 'jobs'" in tickwell("job list", status=2).err


@pytest.mark.parametrize(
    "line", ["--json --team {} jobs list", "--team={} --json jobs list -- prefix"]
)
def test_team_and_json_may_come_before_the_command(tickwell, installation, admin, line):
    name, _ = installation.new_team()
    tickwell(f"jobs create prefixed --at 'in 1d' --command true --team {name}")

    assert [job["team"] for job in tickwell(line.format(name)).json["jobs"]] == [name]


def complete(tickwell, monkeypatch, typed):
    monkeypatch.setenv("_TICKWELL_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"tickwell {typed}")
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ") + 1))
    return tickwell("").out.split()


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("pre", ["preview"]),
        ("jobs r", ["resume", "run"]),
        ("jobs create --sch", ["--schedule"]),
        ("jobs show with-no-server", []),
    ],
)
def test_the_shell_completes_commands_and_options(tickwell, monkeypatch, typed, offered):
    assert complete(tickwell, monkeypatch, typed) == offered


def test_the_shell_completes_job_names_that_are_safe_to_evaluate(tickwell, team, monkeypatch):
    for name in ("nightly", "'night$(reboot)'", "other"):
        tickwell(f"jobs create {name} --at 'in 1d' --command true")
    assert complete(tickwell, monkeypatch, "jobs pause ni") == ["nightly"]


def test_with_no_server_set_up_the_error_says_how_to_start_one(tickwell):
    assert "tickwell serve" in tickwell("jobs list", status=1).err


def test_a_server_that_is_down_is_one_helpful_line(tickwell, monkeypatch):
    monkeypatch.setenv("TICKWELL_URL", url := f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("TICKWELL_TOKEN", "a-token")
    failed = tickwell("jobs list --json", status=1)
    [line] = failed.err.splitlines()
    assert url in line and "tickwell serve" in line and failed.out == ""


def test_a_path_that_cannot_be_used_is_one_line(tickwell, tmp_path, monkeypatch):
    monkeypatch.setattr("tickwell.logging.configure_logging", lambda settings: None)
    (tmp_path / "postgres/PG_VERSION").mkdir(parents=True)

    failed = tickwell(f"backup {tmp_path}/file --data-dir {tmp_path}", status=1)

    assert failed.err.endswith(f"Error: {tmp_path}/postgres/PG_VERSION: Is a directory\n")


def test_a_worker_refuses_a_pool_that_no_job_could_name(tickwell):
    assert "--pool takes one name" in tickwell("worker --pool default,gpu", status=1).err


def test_the_help_of_a_worker_gives_the_real_default(tickwell):
    assert f"Default: {DEFAULT_SLOTS}." in " ".join(tickwell("worker --help").out.split())


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_pages_match_the_code(name):
    written = (reference.DOCS / name).read_text(encoding="utf-8")
    assert written == reference.PAGES[name](), "run: python -m scripts.reference"
