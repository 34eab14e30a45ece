"""Real processes, watched by a real Prometheus and from the terminal."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.installation import running_installation
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.receiver import Receiver
from tests.support.waiting import wait_until
from tickwell.cli.main import main
from tickwell.local.child import Child

SHIPPED = Path(__file__).parents[2] / "deploy/monitoring"
HERD_HOUR = (time.gmtime().tm_hour + 12) % 24


@pytest.fixture(scope="module")
def pager():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def installation(tmp_path_factory, new_database, pager):
    with running_installation(tmp_path_factory.mktemp("watched"), new_database()) as running:
        with running.client() as admin:
            urls = [pager.url("/page").replace("http", "json")]
            admin.teams.edit("default", alert_urls=urls, allow_commands=True)
            broken = {"type": "command", "command": "echo disk is full; exit 3"}
            jobs = [
                {"name": "backup", "schedule": "* * * * * *", "target": broken, "max_retries": 0},
                *({"schedule": f"0 {HERD_HOUR} * * *", "target": pager.url()} for _ in range(300)),
            ]
            admin.request("POST", "/v1/jobs:batchCreate", json={"jobs": jobs})
        yield running


@pytest.fixture
def prometheus(installation, tmp_path):
    """A function that asks a query. It runs on the shipped configuration, only faster."""
    folder = shutil.copytree(SHIPPED, tmp_path / "monitoring")
    with installation.client() as admin:
        (folder / "token").write_text(admin.tokens.create("default", "metrics").token)
    config = yaml.safe_load((folder / "prometheus.yaml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [installation.url[7:]]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        try:
            reply = httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
        except httpx.TransportError:
            return []
        assert reply.status_code in (200, 503), reply.text
        return reply.json()["data"]["result"] if reply.is_success else []

    flags = [f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path / 'data'}"]
    server = Child([require("prometheus"), f"--config.file={folder / 'prometheus.yaml'}", *flags])
    yield query
    server.send(9)
    server.wait(60)


@pytest.fixture
def tickwell(installation, monkeypatch, capsys):
    monkeypatch.setenv("TICKWELL_URL", installation.url)
    monkeypatch.setenv("TICKWELL_TOKEN", installation.admin_token)

    def run(*arguments):
        try:
            main(list(arguments))
        except SystemExit as ending:
            assert not ending.code, capsys.readouterr()
        return capsys.readouterr().out

    return run


def test_the_rules_pass_their_tests():
    command = [require("promtool"), "test", "rules", "rules_test.yaml"]
    subprocess.run(command, cwd=SHIPPED, check=True)


def test_every_dashboard_query_finds_data_and_a_rule_fires(prometheus):
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    for target in [target for panel in panels for target in panel["targets"]]:
        query = target["expr"].replace("$__rate_interval", "1m").replace("$team", ".*")
        wait_until(lambda query=query: prometheus(query))
    for metric in set(re.findall(r"tickwell_\w+", (SHIPPED / "rules.yaml").read_text())):
        assert prometheus(metric), metric
    assert wait_until(lambda: prometheus('ALERTS{alertname="TickwellDeadRuns", team="default"}'))


def test_a_scheduler_alerts_once_with_what_the_command_printed(installation, pager):
    def about_backup():
        return [each for each in pager.at("/page") if "backup" in each.json["title"]]

    (alert,) = wait_until(about_backup)
    assert alert.json["title"] == "[default] backup failed"
    assert "| disk is full" in alert.json["message"]


def test_status_in_the_terminal(tickwell):
    wait_until(lambda: "backup" in tickwell("status"))
    wait_until(lambda: "Scheduling works." in tickwell("status"))
    assert json.loads(tickwell("status", "--json"))["schedulers"][0]["buckets"] == 1024


def test_forecast_in_the_terminal(tickwell):
    shown = tickwell("forecast")
    assert re.search(rf"{HERD_HOUR:02}:00:00Z +301\n", shown)
    assert re.search(rf"default +300 +0 {HERD_HOUR} \* \* \* +H H {HERD_HOUR} \* \* \*", shown)
    assert json.loads(tickwell("forecast", "--json", "--team", "default"))["team"] == "default"
