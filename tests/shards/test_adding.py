"""Which databases can become shards, and which shards can go."""

import asyncio

import pytest

from tests.support.api import ok, refused
from tests.support.ports import free_port
from tests.support.postgres import Postgres
from tickwell.model.errors import Unavailable

PASSWORD = "hunter2-of-the-tests"


def with_password(url):
    return url.replace("@", f":{PASSWORD}@")


async def add(api, name, url):
    return await api.admin.post("/v1/shards", json={"name": name, "url": url})


async def test_a_refusal_gives_the_reason_and_changes_nothing(
    api, settings, postgres, empty_database, new_database, capfd
):
    east, used, foreign, free = empty_database(), empty_database(), new_database(), empty_database()
    postgres.sql("CREATE TABLE thesis ()", used.rpartition("/")[2])
    postgres.sql(
        "UPDATE tickwell.installation SET installation_id = DEFAULT", foreign.rpartition("/")[2]
    )
    postgres.sql("CREATE ROLE powerless LOGIN")
    answers = [await add(api, "east", with_password(east))]
    ok(answers[0], 201)
    events = ok(await api.admin.get("/v1/events"))

    for name, url, status, reason in [
        ("x", f"mysql://me:{PASSWORD}@127.0.0.1/db", 422, "looks like postgresql://"),
        ("x", f"postgresql://me:{PASSWORD}@127.0.0.1:port/db", 422, "is wrong"),
        ("x", f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/db", 422, "not available"),
        ("x", with_password(postgres.url("missing")), 422, "does not exist"),
        ("x", f"{free}?pasword={PASSWORD}", 422, "pasword"),
        ("x", free.replace("postgres@", "powerless@"), 422, "permission denied"),
        ("x", with_password(settings.required("database_url")), 409, "home"),
        ("x", with_password(east), 409, "already the shard 'east'"),
        ("x", with_password(foreign), 409, "another Tickwell installation"),
        ("x", with_password(used), 409, "not empty"),
        ("east", free, 409, "exists already"),
        ("home", free, 409, "exists already"),
        (with_password(free), "x", 422, "lower-case letters"),
    ]:
        answers.append(await add(api, name, url))
        assert reason in refused(answers[-1], status), url

    answers += [await api.admin.get(f"/v1/{path}") for path in ("shards", "events")]
    assert [shard["name"] for shard in ok(answers[-2])["shards"]] == ["home", "east"]
    assert ok(answers[-1]) == events
    for url in (used, free):
        assert postgres.sql("SELECT to_regnamespace('tickwell')", url.rpartition("/")[2]) == ""
    stored = postgres.sql(
        "SELECT encode(url, 'escape') FROM tickwell.shards",
        settings.required("database_url").rpartition("/")[2],
    )
    assert PASSWORD not in "".join([stored, *capfd.readouterr(), *(each.text for each in answers)])


async def test_one_database_cannot_be_added_twice_at_once(api, empty_database):
    url = empty_database()
    answers = await asyncio.gather(add(api, "a", url), add(api, "b", url))
    assert sorted(answer.status_code for answer in answers) == [201, 409]


async def test_a_drained_database_can_be_added_again(shards, empty_database):
    url = empty_database()
    await shards.add("east", url)
    await shards.rebalance("east")

    west = await shards.add("west", url)
    await shards.rebalance()

    assert len(await west.sql("SELECT FROM tickwell.owned_buckets")) == 512


async def test_a_drained_shards_counts_are_added_and_its_extreme_delays_are_not(shards):
    east = await shards.add("east")
    for world, least, most in ((shards.home, 5, 70), (east, 3, 40)):
        await world.sql(
            """
            INSERT INTO tickwell.minutes (minute, team_id, label, name, n)
            SELECT '2030-01-01', 1, '', *
            FROM unnest('{dead,delay_least_ms,delay_most_ms}'::text[], $1::bigint[])
            """,
            [1, least, most],
        )

    await shards.rebalance("east")

    assert await shards.rows("SELECT name, n FROM tickwell.minutes ORDER BY name") == [
        ("dead", 2),
        ("delay_least_ms", 3),
        ("delay_most_ms", 70),
    ]


async def test_only_a_shard_that_exists_and_is_not_alone_can_be_drained(api):
    assert "no shard named 'east'" in refused(await api.admin.post("/v1/shards/east:drain"), 404)
    assert "add one first" in refused(await api.admin.post("/v1/shards/home:drain"), 409)
    assert ok(await api.admin.post("/v1/shards:rebalance"), 202)["settled"]


async def test_a_new_shard_that_dies_before_it_has_buckets_can_be_removed(shards, api, tmp_path):
    job = await shards.home.create()
    with Postgres(tmp_path / "east") as server:
        await shards.add("east", server.url())
    await shards.plan()
    with pytest.raises(Unavailable):
        await shards.move()
    listed = ok(await api.admin.get("/v1/shards"))
    assert "'east' is not available" in listed["move"]["error"]
    assert [shard["reachable"] for shard in listed["shards"]] == [True, False]

    await shards.rebalance("east")

    assert list(shards.cluster.shards) == ["home"]
    assert [lease.job_id for lease in await shards.home.claim()] == [job.job_id]
    assert await shards.rows("SELECT FROM pg_trigger WHERE tgname LIKE 'note%'") == []
