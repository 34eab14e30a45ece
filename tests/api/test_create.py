import asyncio
from datetime import timedelta

from tests.support.api import create, job, ok, refused
from tickwell.service import job_quota


async def post_batch(client, jobs):
    return await client.post("/v1/jobs:batchCreate", json={"jobs": jobs})


async def names(client):
    return sorted(each["name"] for each in ok(await client.get("/v1/jobs"))["jobs"])


async def test_a_new_job_shows_its_defaults_and_next_tick(admin, clock):
    answer = await admin.post("/v1/jobs", json=job(schedule="30 14 * * *", tz="asia/tokyo"))
    made = ok(answer, 201)

    assert made["next_run_at"] == f"{clock.now + timedelta(days=1):%F}T05:30:00Z"
    assert made["tz"] == "Asia/Tokyo"
    assert "14:30" in made["schedule_description"]
    assert (made["state"], made["team"], made["last_run"]) == ("active", "default", None)
    assert '"timeout_s":300,' in answer.text
    assert answer.headers["etag"] == '"1"'
    assert ok(await admin.get(answer.headers["location"])) == made


async def test_a_one_off_job_up_to_a_day_late_runs_at_once(admin, world):
    now = world.clock.now
    made = await create(admin, run_at=(now - timedelta(hours=23)).isoformat())
    too_late = await admin.post(
        "/v1/jobs", json=job(run_at=(now - timedelta(hours=25)).isoformat())
    )

    assert refused(too_late, 422).startswith("run_at: is more than a day in the past")
    assert len(await world.work()) == 1
    shown = ok(await admin.get(f"/v1/jobs/{made['job_id']}"))
    assert (shown["state"], shown["last_run"]["state"]) == ("finished", "succeeded")


async def test_a_name_is_unique_in_its_team_only(api):
    one, other = await api.team("one"), await api.team("other")
    await create(one, name="report")
    await create(other, name="report")

    assert "'report' exists already" in refused(
        await one.post("/v1/jobs", json=job(name="report")), 409
    )


async def test_a_batch_answers_in_the_order_given(admin):
    wanted = [f"job {n}" for n in range(1000, 0, -1)]
    made = ok(await post_batch(admin, [job(name=name) for name in wanted]), 201)["jobs"]

    assert [each["name"] for each in made] == wanted
    assert len({each["job_id"] for each in made}) == 1000
    assert ok(await post_batch(admin, []), 201) == {"jobs": []}
    assert "limit is 1,000" in refused(await post_batch(admin, [job()] * 1001), 422)


async def test_invalid_jobs_refuse_their_whole_batch_by_index(admin):
    for bad, field in [
        (job(schedule="61 * * * *"), "jobs.1.schedule"),
        (job(run_at="2001-01-01 00:00"), "jobs.1.run_at"),
    ]:
        errors = ok(await post_batch(admin, [job(name="good"), bad, bad]), 422)["errors"]
        assert [each["index"] for each in errors] == [1, 2]
        assert errors[0]["field"] == field
    assert await names(admin) == []


async def test_a_taken_name_refuses_its_whole_batch(admin):
    await create(admin, name="taken")
    batch = [job(name=name) for name in ("new", "taken", "twice", "twice")]

    errors = ok(await post_batch(admin, batch), 409)["errors"]

    assert [each["field"] for each in errors] == ["jobs.1.name", "jobs.3.name"]
    assert await names(admin) == ["taken"]


async def test_creates_that_arrive_together_do_not_share_a_refusal(admin):
    bodies = [job(name=f"n{n // 2}") for n in range(20)] + [job(run_at="2001-01-01 00:00")]

    answers = await asyncio.gather(*(admin.post("/v1/jobs", json=body) for body in bodies))

    assert sorted(each.status_code for each in answers) == [201] * 10 + [409] * 10 + [422]
    for body, answer in zip(bodies, answers, strict=True):
        assert answer.status_code != 201 or answer.json()["name"] == body["name"]
    assert len(ok(await admin.get("/v1/events"))["events"]) == 10


async def test_pools_and_commands_need_the_admins_leave(api):
    team = await api.team("team")
    in_pool, command = job(pool="gpu"), job(target={"type": "command", "command": "true"})

    assert "allowed_pools" in refused(await team.post("/v1/jobs", json=in_pool), 403)
    assert "allow_commands" in refused(await team.post("/v1/jobs", json=command), 403)
    path = f"/v1/jobs/{(await create(team))['job_id']}"
    assert "allowed_pools" in refused(await team.patch(path, json={"pool": "gpu"}), 403)

    leave = {"allowed_pools": ["default", "gpu"], "allow_commands": True}
    ok(await api.admin.patch("/v1/teams/team", json=leave))
    ok(await post_batch(team, [in_pool, command]), 201)


async def test_max_jobs_holds_exactly_when_creates_race(api):
    team = await api.team("small", max_jobs=7)

    answers = await asyncio.gather(*(post_batch(team, [job()]) for _ in range(30)))

    assert sorted(each.status_code for each in answers) == [201] * 7 + [429] * 23
    assert "max_jobs" in refused(await team.post("/v1/jobs", json=job()), 429)
    kept = ok(await team.get("/v1/jobs"))["jobs"]
    assert len(kept) == 7
    await team.delete(f"/v1/jobs/{kept[0]['job_id']}")
    await create(team)


async def test_a_large_limit_is_counted_once_it_comes_near(api, monkeypatch):
    monkeypatch.setattr(job_quota, "MARGIN", 5)
    monkeypatch.setattr(api.context.job_counts._totals, "_seconds", 0)
    team = await api.team("large", max_jobs=10)

    statuses = [(await post_batch(team, [job()] * 4)).status_code for _ in range(3)]

    assert statuses == [201, 201, 429]


async def test_a_schedule_can_be_previewed_as_its_job_will_have_it(admin, clock):
    wanted = {"schedule": "daily", "name": "backup", "after": clock.now.isoformat(), "count": 3}

    preview = ok(await admin.post("/v1/schedules:preview", json=wanted))
    made = await create(admin, schedule="daily", name="backup")

    assert len(preview["next"]) == 3
    assert preview["next"][0] == made["next_run_at"]
    assert preview["description"] == made["schedule_description"]


async def test_a_preview_reads_its_start_in_the_zone_and_warns_of_a_clock_change(admin):
    wanted = {"schedule": "30 2 * * *", "tz": "Europe/Berlin", "after": "2030-03-30 02:30"}

    preview = ok(await admin.post("/v1/schedules:preview", json=wanted))

    assert preview["next"][:2] == ["2030-03-31T01:00:00Z", "2030-04-01T00:30:00Z"]
    assert "02:30 does not exist that day" in preview["warnings"][0]
