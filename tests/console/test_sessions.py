import asyncio
import time

import pytest

from tests.support.api import ok, open_api
from tests.support.console import Visitor, sign_in
from tickwell.console.links import LINK_LIFETIME_S, session_of_link, sign_in_link
from tickwell.console.safety import local_path


def link_of(api):
    return sign_in_link("http://tickwell.test/", api.context.settings.required("secret_key"))


async def test_signing_in_leads_on_to_the_page_that_was_asked_for(api):
    visitor = Visitor(api.anonymous)
    page = await visitor.get("/jobs?state=paused")
    (action,) = page.attributes("action")

    assert "wrong or has been revoked" in (await visitor.post(action, {"token": "x"}, 401)).text
    page = await visitor.post(action, {"token": f" {api.admin.token}\n"})
    assert page.url.raw_path == b"/jobs?state=paused"


@pytest.mark.parametrize(
    "wanted", ["//other.test", "https://other.test", "/\\other.test", "/\t/other.test", ""]
)
def test_signing_in_never_leads_to_another_host(wanted):
    assert local_path(wanted) == "/"


async def test_the_cookie_is_hidden_from_scripts_and_hides_the_token(api):
    for scheme in ("http", "https"):
        url = f"{scheme}://tickwell.test/sign-in"
        answer = await api.anonymous.post(url, data={"token": api.admin.token})
        cookie = answer.headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
        assert ("; Secure" in cookie) == (scheme == "https")
        assert api.admin.token not in cookie


async def test_a_link_works_once_across_replicas(api, settings):
    link = link_of(api)
    async with open_api(settings) as replica:
        browsers = [each.with_token(None) for each in (api, replica) * 3]
        answers = await asyncio.gather(*(browser.get(link) for browser in browsers))
        statuses = [answer.status_code for answer in answers]
        assert sorted(statuses) == [303] + [401] * 5

        winner = Visitor(browsers[statuses.index(303)])
        page = await winner.get("/teams")
        assert (await winner.get(link)).url.path == "/"
        await winner.post("/sign-out", page.forms["/sign-out"])
        assert "has been used or has expired" in (await winner.get(link, 401)).text


def test_a_link_expires_and_fits_only_its_own_key(monkeypatch):
    key, began = "k" * 32, time.time()
    code = sign_in_link("", key).partition("code=")[2]
    assert session_of_link(code, key)
    assert not session_of_link(code, "x" * 32)
    assert not any(session_of_link(bad, key) for bad in (code[:-3], "", "é", "\0"))

    monkeypatch.setattr(time, "time", lambda: began + LINK_LIFETIME_S + 60)
    assert not session_of_link(code, key)


async def test_revoking_a_token_ends_its_sign_in(api, admin):
    member = await sign_in(api, await api.client("default"))
    (token,) = ok(await api.admin.get("/v1/teams/default/tokens"))["tokens"]
    assert await member.is_signed_in()

    await admin.post(f"/teams/default/tokens/{token['token_id']}/revoke")
    assert not await member.is_signed_in()


async def test_signing_out_also_ends_a_copy_of_the_cookie(api, admin):
    copy = Visitor(api.with_token(None))
    copy.client.cookies.update(admin.client.cookies)
    assert await copy.is_signed_in()

    await admin.post("/sign-out")
    assert not await copy.is_signed_in()


async def test_a_sign_in_ends_after_a_week(clock, admin):
    await clock.advance(days=6)
    assert await admin.is_signed_in()
    await clock.advance(days=1, seconds=1)
    assert not await admin.is_signed_in()


async def test_a_new_admin_token_ends_the_admins_sign_ins(admin, settings):
    token = type(settings.admin_token)("another-admin-token-0123456789abcdef")
    async with open_api(settings.model_copy(update={"admin_token": token})) as restarted:
        visitor = Visitor(restarted.anonymous)
        visitor.client.cookies.update(admin.client.cookies)
        assert not await visitor.is_signed_in()


async def test_a_metrics_token_cannot_sign_in(api):
    token = (await api.client("default", "metrics")).token
    page = await Visitor(api.anonymous).post("/sign-in", {"token": token}, 403)
    assert "viewer or editor" in page.text
    assert not api.anonymous.cookies


async def test_the_cookie_does_not_open_the_api(admin):
    assert (await admin.client.get("/v1/jobs")).status_code == 401
