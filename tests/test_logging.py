import os
import subprocess
import sys

ROLE = """
import structlog
from tickwell.cli.roles import server_settings

server_settings()
structlog.get_logger().info("draining")
print("drained")
"""


def test_a_role_outlives_the_reader_of_its_log():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as log:
        done = subprocess.run([sys.executable, "-c", ROLE], stdout=subprocess.PIPE, stderr=log)

    assert done.stdout == b"drained\n"


ABANDONING = """
import asyncio
from tickwell.cli.roles import server_settings

async def abandon(error):
    asyncio.get_running_loop().create_future().set_exception(error)

server_settings()
asyncio.run(abandon(ConnectionError("unexpected connection_lost() call")))
asyncio.run(abandon(ValueError("a fault of ours")))
"""


def test_an_abandoned_future_is_logged_unless_it_only_repeats_a_lost_connection():
    done = subprocess.run([sys.executable, "-c", ABANDONING], capture_output=True, text=True)

    assert "a fault of ours" in done.stderr
    assert "connection_lost" not in done.stderr
