"""What worked with any release still works. Mend the code, never the snapshot."""

import gzip
import json
import subprocess
from ast import literal_eval

import pytest

from tests.compatibility.snapshot import (
    PUBLIC_URL,
    RELEASES,
    answers,
    depot_answers,
    migration_digests,
)
from tests.compatibility.surface import surface
from tests.conftest import ADMIN_TOKEN, SECRET_KEY
from tests.support.api import ok, open_api
from tests.support.postgres import binaries
from tests.support.world import World
from tickwell.settings import Settings
from tickwell.store.db import partitions
from tickwell.store.installation.migrate import migrate
from tickwell.store.teams.credentials import read_credentials

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda p: p.name)


def stored_with(release):
    return json.loads(gzip.decompress((release / "stored.json.gz").read_bytes()))


def as_known_to(old, new):
    """The new answer, less the fields that were added since the old one."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_known_to(old[name], new[name]) for name in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_known_to, old, new))
    return new


def needs_less(line, present):
    """What was required may become optional."""
    what, needs, before = line.partition(" needs ")
    now = [each.removeprefix(what + needs) for each in present if each.startswith(what + needs)]
    return bool(needs) and any(set(literal_eval(e)) <= set(literal_eval(before)) for e in now)


@each_release
async def test_no_route_field_flag_setting_or_client_name_has_gone(release, settings):
    async with open_api(settings) as api:
        present = surface(ok(await api.anonymous.get("/openapi.json")))
    released = gzip.decompress((release / "surface.txt.gz").read_bytes()).decode()
    gone = set(released.splitlines()) - present
    assert {line for line in gone if not needs_less(line, present)} == set()


@each_release
def test_no_released_migration_was_edited(release):
    assert stored_with(release)["migrations"].items() <= migration_digests().items()


@each_release
async def test_a_stored_database_opens_whole_and_goes_on(release, postgres, tmp_path):
    url, stored = postgres.create_database(f"release_{release.name}"), stored_with(release)
    subprocess.run(
        [binaries().path("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", url],
        input=gzip.decompress((release / "database.sql.gz").read_bytes()),
        check=True,
    )
    keys = {"admin_token": ADMIN_TOKEN, "secret_key": SECRET_KEY}
    settings = Settings(database_url=url, data_dir=tmp_path, public_url=PUBLIC_URL, **keys)
    await migrate(settings)

    # The database brings its own clock, which stands where it was stored.
    async with open_api(settings) as api:
        present = await answers(api, stored["token"])
        assert as_known_to(stored["answers"], present) == stored["answers"]
        depot = stored.get("depot", {})  # release 0.1.0 had none of it
        assert as_known_to(depot, await depot_answers(api, depot)) == depot

        cluster = api.context.cluster
        [(_, shop)] = await cluster.home.run(read_credentials, cluster.cipher, [2])
        assert shop.secrets == {"KEY": "open sesame"}

        world = World(cluster)
        await world.sql("UPDATE public.clock SET now = now + interval '13 minutes'")
        await cluster.home.transact(partitions.create_ahead)
        assert await world.reap() == 1
        await world.fire()
        assert sum(lease.number == 2 for lease in await world.work()) == 2
        assert (
            len(await world.sql("SELECT FROM tickwell.queue WHERE due_at <= tickwell.now()")) == 3
        )
