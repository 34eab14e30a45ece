from datetime import timedelta

import pytest

from tests.scheduler.test_alerts import Watch
from tests.store.test_plans import rows_read
from tests.support.api import ok, open_api, refused
from tickwell.model.ids import format_job_id
from tickwell.scheduler.troubles import judge_deadlines
from tickwell.store.alerts.deadlines import judge_due
from tickwell.store.installation.backup import pause_everything

# The clock starts at 12:00, so the ticks are at 12:01, 13:01 and so on, and the deadlines at :11.
HOURLY = {"name": "export", "schedule": "1 * * * *", "succeed_within_s": 600, "max_retries": 0}


class Watching(Watch):
    async def notice(self):
        while await judge_deadlines(self.world.db):
            pass
        await super().notice()

    async def until(self, hour, minute):
        """Go to that time, fire, and give the alerts their ten seconds."""
        clock = self.world.clock
        await clock.advance(
            (clock.now.replace(hour=hour, minute=minute, second=0) - clock.now).total_seconds()
        )
        await self.world.fire()
        for step in (0, 1, 5):
            await clock.advance(step)
            await self.world.show_life()
            await self.wait()

    def late(self, path="/"):
        return [alert["message"] for alert in self.heard(path) if "missed" in alert["title"]]


@pytest.fixture
async def watch(world, receiver):
    watching = Watching(world, receiver)
    await watching.point_at("/")
    return watching


@pytest.fixture
async def api(settings, world):
    async with open_api(settings) as opened:
        yield opened


async def shown(api, job):
    return ok(await api.admin.get(f"/v1/jobs/{format_job_id(job.job_id)}"))


async def test_a_job_that_succeeds_in_time_is_no_alert_and_gains_no_row(world, watch):
    await world.create(**HOURLY)
    for hour in (12, 13, 14):
        await watch.until(hour, 1)
        assert len(await world.work()) == 1
        await watch.until(hour, 11)

    assert watch.heard() == []
    [[judged_until]] = await world.sql("SELECT judged_until FROM tickwell.deadlines")
    assert judged_until > world.clock.now - timedelta(minutes=1)
    assert await world.sql("SELECT FROM tickwell.troubles") == []


async def test_a_missed_deadline_is_told_reminded_and_followed_by_a_recovery(world, watch, api):
    job = await world.create(**HOURLY | {"schedule": "1 12 * * *"})
    await watch.until(12, 1)
    [slow] = await world.claim(lease_s=86_400)
    await watch.until(12, 10)
    assert watch.heard() == []

    await watch.until(12, 11)
    assert watch.titles() == ["export missed its deadline"]
    assert "its run was still running, in attempt 1" in watch.late()[0]
    [failing] = ok(await api.admin.get("/v1/status"))["failing"]["jobs"]
    assert (failing["name"], failing["kind"]) == ("export", "late")
    assert (await shown(api, job))["last_success_at"] is None

    await watch.until(13, 30)
    await world.finish(slow)
    await watch.until(13, 40)
    assert watch.titles()[1:] == ["export is still past its deadline", "export has recovered"]
    assert (await shown(api, job))["last_success_at"] is not None


@pytest.mark.parametrize(
    ("fields", "outcome", "cause"),
    [
        ({}, None, "waiting for a free slot"),
        ({"pool": "gpu"}, None, "waiting for a worker, as none of its pool is alive"),
        ({"expires_after_s": 60}, None, "skipped: it had not started in time"),
        ({}, "failed", "its run was dead: no disk"),
        ({"max_retries": 1, "retry_backoff_s": 3000}, "failed", "last attempt failed: no disk"),
        ({}, "cancel", "its run had been cancelled"),
    ],
)
async def test_the_alert_says_why(world, watch, fields, outcome, cause):
    job = await world.create(**HOURLY | fields)
    await watch.until(12, 1)
    if outcome == "cancel":
        await world.cancel((await world.runs(job))[0])
    elif outcome:
        await watch.run(outcome, error="no disk")
    await watch.until(12, 3)
    await world.keep_up()
    await watch.until(12, 11)

    [message] = watch.late()
    assert cause in message


async def test_ticks_that_are_skipped_behind_a_stuck_run_are_told(world, watch):
    job = await world.create(**HOURLY | {"overlap": "skip", "succeed_within_s": None})
    await watch.until(12, 1)
    await world.claim(lease_s=86_400)
    await world.edit(job, succeed_within_s=600)
    await watch.until(13, 1)
    await world.keep_up()
    assert watch.heard() == []  # the tick of 12:01 had no deadline

    await watch.until(13, 11)
    assert "skipped: an earlier run was unfinished" in watch.late()[0]


async def test_a_later_success_meets_the_deadline(world, watch):
    job = await world.create(**HOURLY)
    await watch.until(12, 1)
    await watch.run("failed")
    await world.run_now(job)
    await world.clock.advance(1)
    await world.work()
    await watch.until(12, 11)
    assert watch.late() == []


async def test_a_success_after_the_deadline_is_told_even_if_nobody_was_looking(world, watch):
    await world.create(**HOURLY | {"grace_s": 3600})
    await watch.until(12, 1)
    await world.clock.advance(minutes=15)
    assert await world.work()
    await watch.until(12, 20)
    assert "it has since" in watch.late()[0]


@pytest.mark.parametrize("by_a_restore", [False, True])
@pytest.mark.parametrize("resume_at", [(13, 5), (15, 30)])
async def test_ticks_in_a_pause_have_no_deadline_and_those_after_it_have(
    world, watch, resume_at, by_a_restore
):
    job = await world.create(**HOURLY)
    await (world.db.run(pause_everything) if by_a_restore else world.pause(job))
    await watch.until(12, 11)
    await watch.until(*resume_at)
    await world.resume(job)
    await watch.until(resume_at[0], 59)
    assert watch.heard() == []

    await watch.until(resume_at[0] + 1, 1)
    await watch.until(resume_at[0] + 1, 11)
    assert "1 missed deadline" in watch.late()[0]
    assert await world.sql("SELECT FROM tickwell.deadlines WHERE pauses <> '{}'") == []


@pytest.mark.parametrize("lifted", [False, True])
async def test_ticks_in_a_freeze_have_no_deadline_and_those_after_it_have(
    world, watch, api, lifted
):
    await world.create(**HOURLY)
    until = world.clock.now + timedelta(hours=9 if lifted else 1, minutes=5)
    freeze = ok(await api.admin.post("/v1/freezes", json={"until": until.isoformat()}), 201)
    await watch.until(12, 11)
    await watch.until(13, 5)
    if lifted:
        ok(await api.admin.delete(f"/v1/freezes/{freeze['freeze_id']}"), 204)
    await watch.until(13, 11)
    assert watch.heard() == []

    await watch.until(14, 1)
    await watch.until(14, 11)
    assert "1 missed deadline" in watch.late()[0]


async def test_a_past_tick_keeps_its_deadline_through_an_edit_and_a_coming_one_goes(world, watch):
    kept = await world.create(**HOURLY | {"name": "kept"})
    moved = await world.create(**HOURLY | {"name": "moved", "schedule": "5 * * * *"})
    await watch.until(12, 2)
    for job in (kept, moved):
        await world.edit(job, schedule="0 20 * * *")
    await watch.until(12, 30)
    assert watch.titles() == ["kept missed its deadline"]


async def test_a_longer_deadline_counts_at_once_and_none_ends_the_watch(world, watch):
    longer, none, gone = [await world.create(**HOURLY | {"name": name}) for name in "abc"]
    await watch.until(12, 2)
    await world.edit(longer, succeed_within_s=1800)
    await world.edit(none, succeed_within_s=None)
    await world.delete(gone)
    await watch.until(12, 30)
    assert watch.heard() == []

    await watch.until(12, 31)
    assert watch.titles() == ["a missed its deadline"]
    assert len(await world.sql("SELECT FROM tickwell.deadlines")) == 1


async def test_a_one_off_job_has_its_whole_time_and_is_judged_once(world, watch):
    job = await world.create(run_at=world.clock.now - timedelta(hours=1), succeed_within_s=600)
    await watch.until(12, 9)
    assert watch.heard() == []

    await watch.until(12, 10)
    await world.edit(job, description="still waiting")
    await watch.until(12, 30)
    assert len(watch.late()) == 1
    assert await world.sql("SELECT FROM tickwell.deadlines") == []


async def test_a_reserved_run_is_judged_once_history_has_its_fate(world, watch):
    await world.create(**HOURLY)
    await watch.until(12, 1)
    await world.sql("UPDATE tickwell.queue SET state = 'reserved', reservation_id = 1")
    await watch.until(12, 11)
    assert watch.heard() == []

    await world.sql("UPDATE tickwell.queue SET state = 'waiting', reservation_id = NULL")
    await watch.wait(1, 5)
    assert len(watch.late()) == 1


async def test_a_long_outage_costs_two_incidents_however_many_ticks_it_covers(world, watch):
    await world.create(schedule="* * * * * *", succeed_within_s=5)
    await world.clock.advance(hours=5)
    await watch.wait(1)
    [(missed, cause)] = await world.sql(
        "SELECT runs, error FROM tickwell.troubles WHERE kind = 'late'"
    )
    assert missed == 2
    assert "no scheduler had fired it" in cause


async def test_deadlines_are_grouped_and_none_waits_for_an_earlier_alert(world, watch):
    await world.create_many(30, **HOURLY | {"name": None})
    await world.create(**HOURLY | {"succeed_within_s": 620})
    await watch.until(12, 1)
    await watch.until(12, 11)
    await watch.wait(15, 5)
    assert watch.titles() == ["30 jobs missed their deadlines", "export missed its deadline"]


async def test_alerts_go_to_a_jobs_channels_in_place_of_the_teams_urls(world, watch, api, receiver):
    for name in ("pager", "chat"):
        url = receiver.url(f"/{name}").replace("http", "json")
        ok(await api.admin.put(f"/v1/teams/default/channels/{name}", json={"url": url}))
    for name, to in {"both": ["pager", "chat"], "one": ["chat"], "mute": [], "usual": None}.items():
        await world.create(**HOURLY | {"name": name, "alert_to": to})
    await watch.until(12, 1)
    await watch.run("failed")
    await watch.until(12, 2)
    await watch.until(12, 11)

    assert watch.titles() == ["usual failed", "usual missed its deadline"]
    assert watch.titles("/pager") == ["both failed", "both missed its deadline"]
    assert {title.split()[0] for title in watch.titles("/chat")} == {"both", "one"}
    assert ok(await api.admin.get("/v1/status"))["failing"]["total"] == 4


async def test_a_team_lists_and_tests_its_channels_but_never_sees_their_urls(api, receiver):
    shop, path = await api.team("shop"), "/v1/teams/shop/channels"
    url = receiver.url("/s3cr3t").replace("http", "json")
    assert "json://" in refused(
        await api.admin.put(f"{path}/a", json={"url": receiver.url("")}), 422
    )
    ok(await api.admin.put(f"{path}/pager", json={"url": url}))

    assert [each["url"] for each in ok(await shop.get(path))["channels"]] == ["json://****"]
    assert ok(await shop.post(f"{path}/pager:test"))["error"] is None
    assert receiver.at("/s3cr3t")[0].json["title"] == "[shop] Test alert"
    assert "s3cr3t" not in (await shop.get("/v1/events")).text

    job = {"schedule": "@yearly", "target": receiver.url(""), "alert_to": ["pager"]}
    assert "no channel named 'pager'" in refused(await api.admin.post("/v1/jobs", json=job), 422)
    ok(await shop.put("/v1/jobs/by-name/export", json=job), 201)
    assert "export" in refused(await api.admin.delete(f"{path}/pager"), 409)
    ok(await shop.put("/v1/jobs/by-name/export", json=job | {"alert_to": []}))
    ok(await api.admin.delete(f"{path}/pager"), 204)


async def test_the_last_success_is_shown_behind_any_number_of_failures(world, watch, api):
    job = await world.create(**HOURLY)
    await watch.until(12, 1)
    await world.work()
    await watch.until(13, 1)
    await watch.run("failed")
    assert (await shown(api, job))["last_success_at"].endswith("T12:01:06Z")

    await watch.until(13, 2)
    await world.sql("DELETE FROM tickwell.runs WHERE state = 'succeeded'")  # out of sight
    assert (await shown(api, job))["last_success_at"].endswith("T12:01:06Z")


async def test_judging_reads_a_few_rows_for_each_job_that_is_due(world, watch):
    await world.sql("ANALYZE")  # of tables that then fill
    await world.create_many(3000, schedule="@yearly", succeed_within_s=600)
    await world.create_many(20, schedule="1 * * * *", succeed_within_s=600)
    await watch.until(12, 1)
    await world.work()
    await world.clock.advance(minutes=11)

    judged, read = await rows_read(world, judge_due)
    assert judged == 20
    assert read < 200
