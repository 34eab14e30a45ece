import pytest

from tests.support.api import create, ok

URL = "http://127.0.0.1:9/hook"


async def stored(api):
    return ok(await api.admin.get("/v1/jobs"))["jobs"]


async def test_the_form_makes_the_job_that_was_typed(api, admin):
    fields = {
        "name": " report ",
        "schedule": "0 9 * * MON",
        "tz": "europe/berlin",
        "priority": "8",
        "http.url": URL,
        "http.headers": "A: b: c\r\n\r\nD:e",
        "http.body": '{"n": 1}',
        "timeout_s": "1h30m",
        "args": "[1]",
        "end_at": "2999-01-01 00:00",
        "overlap": "skip",
        "run_at": "left over from the other tab",
        "container.cpus": "likewise",
    }
    page = await admin.submit("/jobs/new", fields)

    (job,) = await stored(api)
    assert page.url.path == f"/jobs/{job['job_id']}"
    assert job["target"] == {
        "type": "http",
        "url": URL,
        "method": "POST",
        "headers": {"A": "b: c", "D": "e"},
        "body": {"n": 1},
    }
    expected = {"name": "report", "tz": "Europe/Berlin", "timeout_s": 5400, "priority": 8}
    expected |= {"args": [1], "end_at": "2998-12-31T23:00:00Z", "overlap": "skip"}
    assert {name: job[name] for name in expected} == expected


async def test_a_double_click_makes_one_job(api, admin):
    form = (await admin.get("/jobs/new")).forms["/jobs/new"]
    for _ in range(2):
        await admin.post("/jobs/new", form | {"schedule": "daily", "http.url": URL})
    assert len(await stored(api)) == 1


async def test_every_mistake_is_named_and_nothing_typed_is_lost(api, admin):
    fields = {"schedule": "61 * * * *", "http.url": "example.com", "http.headers": "no colon"}
    fields |= {"args": "{", "timeout_s": "soon", "max_retries": "nan", "description": "\r\nkept"}
    page = await admin.submit("/jobs/new", fields, 422)

    marked = {each["name"] for _, each in page.elements if "aria-invalid" in each}
    assert marked == fields.keys() - {"description"}
    assert fields.items() <= page.forms["/jobs/new"].items()
    assert await stored(api) == []


async def test_what_the_team_may_not_do_is_said_in_the_form(api, admin):
    await create(api.admin, name="taken")
    for fields, status, cause in [
        ({"name": "taken"}, 409, "exists already"),
        ({"pool": "gpu"}, 403, "may not use the pool gpu"),
        ({"type": "command", "command.command": "true"}, 403, "ask the admin"),
        ({"timing": "once", "run_at": "2001-01-01"}, 422, "more than a day in the past"),
        ({"timing": "once"}, 422, "run_at: is required"),
        ({"type": "carrier pigeon"}, 422, "must be http"),
    ]:
        typed = {"schedule": "daily", "http.url": URL} | fields
        page = await admin.submit("/jobs/new", typed, status)
        assert cause in page.text and page.forms["/jobs/new"]["http.url"] == URL


@pytest.mark.parametrize(
    "fields",
    [
        {"target": {"type": "http", "url": URL, "body": '{"text": "that looks like JSON"}'}},
        {"description": "\n two\r\nlines \x1b", "args": "", "timeout_s": 0.1234567891234},
        {"run_at": "2030-10-27T01:30:00Z", "tz": "Europe/Berlin", "paused": True},
        {"target": {"type": "command", "command": "[ -f x ]", "env": {"A": "1\n2"}, "stdin": " "}},
        {"target": {"type": "container", "image": "a", "command": ["b c"], "entrypoint": []}},
    ],
)
async def test_saving_an_untouched_form_changes_nothing(api, admin, fields):
    ok(await api.admin.patch("/v1/teams/default", json={"allow_commands": True}))
    job = await create(api.admin, **fields)
    await admin.submit(f"/jobs/{job['job_id']}/edit")
    assert await stored(api) == [job]


async def test_an_edit_can_clear_a_field_and_change_the_kind_of_timing(api, admin):
    job = await create(api.admin, name="fixed", description="old", paused=True)
    changes = {"name": "other", "description": "", "timing": "once", "run_at": "2040-01-01 09:00"}
    await admin.submit(f"/jobs/{job['job_id']}/edit", changes)

    (job,) = await stored(api)
    assert (job["name"], job["description"], job["paused"]) == ("fixed", None, True)
    assert (job["schedule"], job["run_at"]) == (None, "2040-01-01T09:00:00Z")


async def test_an_edit_does_not_silently_undo_another(api, admin):
    job_id = (await create(api.admin))["job_id"]
    path = f"/jobs/{job_id}/edit"
    form = (await admin.get(path)).forms[path]
    ok(await api.admin.patch(f"/v1/jobs/{job_id}", json={"priority": 9}))

    page = await admin.post(path, form | {"description": "mine"}, 412)
    assert "while you were editing" in page.text
    assert (await stored(api))[0]["priority"] == 9
    await admin.post(path, page.forms[path])
    assert (await stored(api))[0]["description"] == "mine"


async def test_the_preview_of_a_hashed_schedule_is_what_the_job_gets(api, admin):
    preview = await admin.get("/jobs/preview?schedule=weekly&name=digest")
    job = await create(api.admin, name="digest", schedule="weekly")
    assert preview.attributes("datetime")[0] == job["next_run_at"].replace("Z", "+00:00")
    assert "Give one" in (await admin.get("/jobs/preview?schedule=weekly")).text
