"""The README's commands, as they are written there, and the manual's links."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import Processes, free_port
from tests.support.programs import require
from tests.support.waiting import wait_until
from tickwell.client import Client

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_first_commands_lead_to_successful_runs(tmp_path):
    require("curl")
    start, *blocks = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    assert start == "make run\n"
    port = free_port()
    script = "".join(blocks).replace("8420", str(port)).replace("8000", str(free_port()))
    script = script.replace(
        "source .venv/bin/activate", f"PATH={Path(sys.executable).parent}:$PATH"
    )
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    with Processes(tmp_path, {"TICKWELL_DOCKER_URL": f"unix://{tmp_path}/none"}) as processes:
        server = processes.start("serve", "--port", port)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
