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
