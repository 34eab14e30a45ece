"""Giving a shard a new URL."""

from tests.support.api import ok, refused
from tickwell.model.ids import format_job_id


async def edit(api, name, url):
    return await api.admin.patch(f"/v1/shards/{name}", json={"url": url})


def database_of(url):
    return url.rpartition("/")[2]


def disconnect(postgres, url):
    postgres.sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
        f"WHERE datname = '{database_of(url)}'"
    )


async def test_a_shard_that_refuses_its_old_url_is_away_until_it_gets_a_new_one(
    shards, api, postgres, empty_database
):
    job, old = await shards.home.create(), empty_database()
    await shards.add("east", old)
    await shards.rebalance("home")
    disconnect(postgres, old)
    postgres.sql(f"ALTER DATABASE {database_of(old)} RENAME TO {database_of(old)}_new")
    job_path = f"/v1/jobs/{format_job_id(job.job_id)}"

    listed = ok(await api.admin.get("/v1/shards"))["shards"]
    assert [shard["reachable"] for shard in listed] == [True, False]
    assert "does not exist" in refused(await api.admin.get(job_path), 503)

    edited = await edit(api, "east", f"{old}_new".replace("@", ":hunter2@"))

    assert [shard["reachable"] for shard in ok(edited)["shards"]] == [True, True]
    ok(await api.admin.get(job_path))
    events = await api.admin.get("/v1/events")
    assert "shard.edited" in events.text
    assert "hunter2" not in edited.text + events.text


async def test_only_the_shard_itself_is_taken_and_a_refusal_changes_nothing(
    shards, api, settings, postgres, empty_database
):
    east = empty_database()
    await shards.add("east", east)
    disconnect(postgres, east)
    copy = postgres.create_database(f"{database_of(east)}_copy", template=database_of(east))
    stored = await shards.home.sql("SELECT name, url FROM tickwell.shards ORDER BY name")

    for name, url, status, reason in [
        ("west", east, 404, "no shard named 'west'"),
        ("home", east, 409, "TICKWELL_DATABASE_URL"),
        ("east", "nonsense", 422, "looks like postgresql://"),
        ("east", postgres.url("missing"), 422, "does not exist"),
        ("east", f"{east}?default_transaction_read_only=on", 422, "read-only"),
        ("east", postgres.url(), 409, "is not this installation's shard"),
        ("east", settings.required("database_url"), 409, "is not this installation's shard"),
        ("east", copy, 409, "is a copy"),
    ]:
        assert reason in refused(await edit(api, name, url), status), url

    assert await shards.home.sql("SELECT name, url FROM tickwell.shards ORDER BY name") == stored
