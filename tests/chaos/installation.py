"""The cluster that a round torments: every part real, and each free to die."""

import contextlib
import threading
from collections import defaultdict
from pathlib import Path

from tests.support.deployment import Deployment
from tests.support.etcd import Etcd
from tests.support.minio import Minio
from tests.support.programs import require
from tests.support.replication import Pair
from tests.support.waiting import wait_until

LEASE_S = 4
_SHORT_LEASES = {"lease_s": LEASE_S, "heartbeat_s": 1, "bucket_lease_s": 3, "drain_s": 1}
_ROLES = (("api",), ("scheduler",), ("worker", "--allow-commands"))
_REPLICAS = 2


class Installation(contextlib.ExitStack):
    """`source` is the folder from which the roles import the package."""

    def __init__(self, folder, source, with_etcd):
        super().__init__()
        self._folder = folder
        self._source = source
        self._with_etcd = with_etcd
        self.databases = {}
        """A primary and its standby, by the name of the shard."""
        self.etcd = None
        self.exits = []
        """Roles that ended though nobody had asked them to. There must be none."""
        self.locks = defaultdict(threading.Lock)
        """For each part, so that it suffers one fault at a time."""

    def start(self):
        settings = _SHORT_LEASES | {"log_store": Minio.url}
        self.log_store = Minio(self._folder / "minio")
        self.log_store.start()
        self.callback(self.log_store.stop)
        if self._with_etcd:
            self.etcd = self.enter_context(Etcd(self._folder / "etcd"))
            settings["etcd_urls"] = ",".join(self.etcd.urls)
        home = self.add_database("home")

        env = self.log_store.env | {"PYTHONPATH": self._source}
        self.deployment = Deployment(self._folder / "roles", home.url(), env, **settings)
        self.enter_context(self.deployment).migrate()
        self.api = self.deployment.api
        self._clock_files = {}
        for number, arguments in enumerate(_ROLES * _REPLICAS):
            clock_file = self._folder / f"clock-{number}"
            clock_file.write_text("+0")
            role = self.deployment.launch(*arguments, proxied=True, env=own_clock(clock_file))
            self._clock_files[role] = clock_file
        for role in self.deployment.roles:
            role.wait_until_up()

    def add_database(self, name):
        self.databases[name] = self.enter_context(Pair(self._folder / f"postgres-{name}"))
        return self.databases[name]

    def spread_over(self, count):
        """Add shards until there are so many, and give each its buckets."""
        for number in range(1, count):
            self.add_database(f"shard-{number}")
        self.rebalance()
        self.wait_for_moves()

    def rebalance(self):
        """Any shard that was drained is added again first."""
        for name, pair in self.databases.items():
            self.api.call(
                "POST", "/v1/shards", json={"name": name, "url": pair.url()}, expect=[409, 422]
            )
        self.api.call("POST", "/v1/shards:rebalance")

    def wait_for_moves(self):
        wait_until(lambda: self.api.get("/v1/shards")["settled"], timeout=180)

    def set_clock(self, role, ahead_s):
        """Step a role's wall clock. It follows within a second."""
        draft = self._clock_files[role].with_suffix(".new")
        draft.write_text(f"{ahead_s:+d}")
        draft.replace(self._clock_files[role])

    def revive(self, role):
        """Note and mend an exit that was no fault's doing."""
        if not role.process.running:
            self.exits.append(f"{role.name} exited:\n{role.process.output[-2000:]}")
            role.start()

    def team_names(self):
        rows = self.databases["home"].primary.sql("SELECT team_id, name FROM tickwell.teams")
        return {int(row.split("|")[0]): row.split("|")[1] for row in rows.splitlines()}


def own_clock(file):
    """The variables that keep a process's wall clock as far ahead as the file says."""
    places = ("lib*/faketime", "lib/*/faketime", "local/lib/faketime")
    found = [path for each in places for path in Path("/usr").glob(f"{each}/libfaketimeMT.so.1")]
    return {
        "LD_PRELOAD": found[0] if found else require("libfaketime"),
        "FAKETIME_TIMESTAMP_FILE": file,
        "FAKETIME_CACHE_DURATION": 1,
        "FAKETIME_DONT_FAKE_MONOTONIC": 1,
        "NO_FAKE_STAT": 1,
    }
