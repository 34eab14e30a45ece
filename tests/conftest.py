import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr

from tests.support.clock import Clock
from tests.support.postgres import Postgres, binaries, run_apart
from tests.support.receiver import Receiver
from tests.support.world import World
from tickwell.settings import Settings
from tickwell.store.installation.migrate import migrate
from tickwell.topology import open_cluster

ADMIN_TOKEN = "admin-token-of-the-tests-0123456789"
SECRET_KEY = "secret-key-of-the-tests-0123456789"

# Whatever the developer has set must not reach the code under test.
for name in [name for name in os.environ if name.startswith("TICKWELL_")]:
    del os.environ[name]


def pytest_configure():
    binaries()  # a fetch comes before the workers start, and counts against no test's timeout


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    # It never crashes and has no standby, so it needs next to no log.
    config = {"wal_level": "minimal", "max_wal_senders": 0, "full_page_writes": "off"}
    with Postgres(tmp_path_factory.mktemp("postgres"), config, shared=True) as server:
        yield server


@pytest.fixture(scope="session")
def new_database(postgres):
    """A function that makes a migrated database and returns its URL."""
    settings = Settings(database_url=postgres.create_database("migrated"))
    run_apart(migrate(settings))
    numbers = itertools.count()
    return lambda: postgres.create_database(f"test_{next(numbers)}", template="migrated")


@pytest.fixture(scope="session")
def drop_later(postgres):
    """PostgreSQL naps for 100 ms if a session is still closing, and no test should wait for it."""
    drops = []
    with ThreadPoolExecutor(1) as thread:
        yield lambda url: drops.append(thread.submit(postgres.drop_database, url))
    for drop in drops:
        drop.result()


@pytest.fixture
def database_url(new_database, drop_later):
    yield (url := new_database())
    drop_later(url)  # a thousand of them would take 10 GB


@pytest.fixture(scope="session")
def usual_settings():
    """Reading them takes as long as many a test."""
    return Settings(admin_token=ADMIN_TOKEN, secret_key=SECRET_KEY, egress_allow="127.0.0.0/8")


@pytest.fixture
def settings(usual_settings, database_url, tmp_path):
    own = {
        "database_url": SecretStr(database_url),
        "data_dir": tmp_path / "data",
        "docker_url": f"unix://{tmp_path}/no-engine.sock",
    }
    return usual_settings.model_copy(update=own, deep=True)


@pytest.fixture
async def cluster(settings):
    async with open_cluster(settings) as opened:
        yield opened


@pytest.fixture
async def clock(cluster, monkeypatch):
    # While time stands still, no start under a limit is late, however busy the machine.
    monkeypatch.setattr("tickwell.store.runs.admission.ON_TIME_S", float("inf"))
    monkeypatch.setattr("tickwell.worker.admitting._START_WITHIN_S", float("inf"))
    # Nor is a survey slow, after which the next would pass over old runs for up to a real second.
    monkeypatch.setattr("tickwell.worker.survey._SLOW_S", float("inf"))
    return await Clock(cluster.home).install()


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """No longer than a module: while Playwright runs, no async test can."""
    from tests.support.browser import chromium  # slow to import, and few tests need it

    with chromium() as launched:
        yield launched


@pytest.fixture
def world(cluster, clock):
    return World(cluster, clock)
