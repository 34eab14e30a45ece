"""A PostgreSQL primary with a synchronous standby."""

import contextlib
import shutil

from tests.support.postgres import Postgres
from tests.support.waiting import wait_until

_CONFIG = {"wal_retrieve_retry_interval": "200ms", "wal_keep_size": "256MB"}


class Pair:
    """The two ports stay the same, whichever server is the primary."""

    def __init__(self, folder):
        self.primary = Postgres(folder / "first", _CONFIG)
        self.standby = Postgres(folder / "second", _CONFIG)
        self._hosts = ",".join(f"127.0.0.1:{each.port}" for each in (self.primary, self.standby))

    def __enter__(self):
        self.primary.start()
        self.rebuild_standby()
        return self

    def __exit__(self, *_):
        _kill(self.standby)
        _kill(self.primary)

    def url(self, database="postgres"):
        return f"postgresql://postgres@{self._hosts}/{database}"

    def promote(self):
        """Call it once the primary is dead or frozen. That one then goes by `standby`."""
        assert self.standby.sql("SELECT pg_promote(wait_seconds => 120)") == "t"
        self.primary, self.standby = self.standby, self.primary

    def rebuild_standby(self):
        """Make it anew from the primary, and return once it is safe to promote."""
        old = self.standby
        _kill(old)
        shutil.rmtree(old.folder / "data", ignore_errors=True)
        self.standby = self.primary.standby(old.folder, _CONFIG | {"port": old.port})
        self.standby.port = old.port
        self.standby.start()
        self.primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'")
        self.primary.sql("SELECT pg_reload_conf()")
        self.wait_until_synchronous()

    def wait_until_synchronous(self):
        its_state = "SELECT sync_state FROM pg_stat_replication"
        wait_until(lambda: self.primary.sql(its_state) == "quorum")
        # Commits wait for the standby only once the checkpointer has read the setting.
        self.primary.sql("CHECKPOINT")
        written = self.primary.sql("SELECT pg_current_wal_flush_lsn()")
        caught_up = f"SELECT flush_lsn >= '{written}' FROM pg_stat_replication"
        wait_until(lambda: self.primary.sql(caught_up) == "t")


def _kill(server):
    with contextlib.suppress(AttributeError):  # a server that is not running has no process
        server.kill()
