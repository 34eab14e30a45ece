"""The README's commands, as they are written there, and what the manual points at."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import chart
from tests.support.processes import Processes, free_port
from tests.support.programs import require
from tests.support.waiting import wait_until
from tickwell.client import Client

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
BIN = Path(sys.executable).parent


def recipe_of(command, *variables):
    """What a make command runs once everything is installed, here in the tests' environment."""
    installed = ["--old-file=install", "--old-file=develop", f"BIN={BIN}"]
    arguments = ["--dry-run", "--no-print-directory", *command.split()[1:], *installed, *variables]
    return subprocess.check_output([require("make"), *arguments], cwd=ROOT, text=True)


def test_the_first_commands_lead_to_successful_runs(tmp_path):
    require("curl")
    start, *blocks = re.findall(r"```\w*\n(.*?)```", README.read_text(), re.DOTALL)
    port = free_port()
    script = "".join(blocks).replace("8420", str(port)).replace("8000", str(free_port()))
    script = script.replace("source .venv/bin/activate", f"PATH={BIN}:$PATH")
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    with Processes(tmp_path, {"TICKWELL_DOCKER_URL": f"unix://{tmp_path}/none"}) as processes:
        server = processes.start("-c", recipe_of(start, f"ARGS=--port {port}"), program=["sh"])
        server.wait_for_output("is ready")
        shell = subprocess.Popen(
            ["bash", "-ec", f"trap 'kill $!' EXIT\n{script}\ntouch typed\nwait"],
            cwd=tmp_path,
            env=processes.env,
        )
        try:
            wait_until(lambda: (tmp_path / "typed").exists() or shell.poll() is not None)
            assert shell.poll() is None
            token = (tmp_path / "home/.local/share/tickwell/admin-token").read_text().strip()
            with Client(f"http://127.0.0.1:{port}", token) as client:
                wait_until(
                    lambda: (
                        {run.job_name for run in client.runs.list(state="succeeded")}
                        == {"hello", "ping"}
                    )
                )
        finally:
            shell.send_signal(signal.SIGTERM)
            shell.wait()
            server.stop()


def test_the_readme_has_no_other_command_that_goes_untried():
    """The demo is run in tests/examples."""
    prose = re.sub(r"```.*?```", "", README.read_text(), flags=re.DOTALL)
    assert [code for code in re.findall(r"`(.+?)`", prose) if " " in code] == [
        "python examples/demo.py",
        "make test",
    ]
    assert not re.search(r"^ {4}", prose, re.MULTILINE)
    assert recipe_of("make test").startswith(f"{BIN}/pytest")


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", README.read_text().partition("## Manual")[2]))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_map_of_the_code_is_whole_and_names_nothing_that_is_gone():
    source = ROOT / "src" / "tickwell"
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/contributing.md").read_text()))
    assert [
        name for name in named if not ((source / name).exists() or (ROOT / name).exists())
    ] == []
    parts = {f"{path.parent.name}/" for path in source.glob("*/__init__.py")}
    assert parts | {path.name for path in source.glob("[a-z]*.py")} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_chart_shows_the_figures_of_its_table():
    assert chart.CHART.read_text() == chart.draw(chart.read_table())
