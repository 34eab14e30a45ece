import io
import json
import shlex
from dataclasses import dataclass

import pytest

from tests.support.installation import running_installation
from tickwell.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def tickwell(capsys, monkeypatch, tmp_path):
    """Run a command line in this process, and check its exit status."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def run(line, *, status=0, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as exited:
            main(shlex.split(line))
        outcome = Outcome(exited.value.code, *capsys.readouterr())
        assert status in (outcome.status, None), outcome
        return outcome

    return run


@pytest.fixture(scope="session")
def installation(tmp_path_factory, new_database):
    with running_installation(tmp_path_factory.mktemp("cli"), new_database()) as running:
        yield running


@pytest.fixture
def team(installation, monkeypatch):
    """Commands run as an editor of a new team, whose name this is."""
    name, token = installation.new_team()
    monkeypatch.setenv("TICKWELL_URL", installation.url)
    monkeypatch.setenv("TICKWELL_TOKEN", token)
    return name


@pytest.fixture
def admin(installation, monkeypatch):
    """Commands run as the admin."""
    monkeypatch.setenv("TICKWELL_URL", installation.url)
    monkeypatch.setenv("TICKWELL_TOKEN", installation.admin_token)
