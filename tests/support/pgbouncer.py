"""A real PgBouncer in transaction mode, in front of a test's PostgreSQL."""

import os
import socket

from tests.support.daemon import Daemon
from tests.support.ports import free_port

_CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
; Few sessions, taken in turn and wiped after each transaction: any session state would show.
default_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
"""


class PgBouncer:
    def __init__(self, folder, postgres):
        self.port = free_port()
        self._folder = folder
        self._server_port = postgres.port
        (folder / "users.txt").write_text('"postgres" ""\n')
        config = _CONFIG.format(port=self.port, server_port=postgres.port)
        (folder / "pgbouncer.ini").write_text(config)
        folder.chmod(0o755)  # it reads its files again once it has dropped root

    def __enter__(self):
        user = ["--user", "nobody"] if os.geteuid() == 0 else []
        self._server = Daemon(self._folder, "pgbouncer", *user, "pgbouncer.ini")
        self._server.wait_until(self._listens)
        return self

    def __exit__(self, *_):
        self._server.stop()

    def instead_of(self, database_url):
        return database_url.replace(f":{self._server_port}/", f":{self.port}/")

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
