"""Retries, paging and errors, against a server that misbehaves on cue."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import MappingProxyType

import pytest
import trustme

from tests.support.ports import free_port
from tests.support.receiver import Receiver
from tickwell_client import ApiError, Client, Conflict, NotFound, Stale, Unreachable, wires
from tickwell_client.errors import Invalid, Misconfigured

JOB_ID, RUN_ID = "job_0000000000000401", "run_0000000000000401_06000000000000"
RUN = {"run_id": RUN_ID, "job_id": JOB_ID, "due_at": "2030-01-01T00:00:00Z"}
RUN |= {"state": "queued", "trigger": "manual"}
HANG_UP = None


def answer(body, status=200, **headers):
    kind = "application/json" if status < 400 else "application/problem+json"
    return status, json.dumps(body).encode(), {"Content-Type": kind, **headers}


def refusal(status, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return answer({"detail": f"refused with {status}"}, status, **headers)


@pytest.fixture
def script(receiver):
    def set_answers(path, *answers):
        left = list(answers)
        receiver.routes[path] = lambda *_: left.pop(0) if len(left) > 1 else left[0]

    return set_answers


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(wires, "sleep", slept.append)
    return slept


@pytest.fixture
def client(receiver):
    with Client(receiver.url(), "a-token", retries=3) as opened:
        yield opened


def test_a_request_whose_answer_is_lost_is_repeated_with_the_same_key(client, receiver, script):
    script(f"/v1/jobs/{JOB_ID}:run", HANG_UP, refusal(503), answer(RUN, 201))
    assert client.jobs.run(JOB_ID).run_id == RUN_ID
    client.jobs.run(JOB_ID)
    first, second, third, another = (each.headers["Idempotency-Key"] for each in receiver.requests)
    assert first == second == third != another


@pytest.mark.parametrize("failure, error", [(HANG_UP, Unreachable), (refusal(503, 1), ApiError)])
def test_a_request_that_is_not_safe_to_repeat_is_sent_once(
    client, receiver, script, failure, error
):
    script("/v1/teams/a/tokens", failure)
    with pytest.raises(error):
        client.tokens.create("a", "editor")
    assert len(receiver.requests) == 1


def test_a_conditional_edit_in_doubt_says_so_and_is_not_repeated(client, receiver, script):
    script(f"/v1/jobs/{JOB_ID}", HANG_UP, refusal(412))
    with pytest.raises(Unreachable, match="may have taken effect"):
        client.jobs.edit(JOB_ID, if_match='"1"', priority=1)
    assert len(receiver.requests) == 1


def test_a_delete_whose_first_try_worked_unheard_is_no_error(client, script):
    script(f"/v1/jobs/{JOB_ID}", HANG_UP, refusal(404))
    client.jobs.delete(JOB_ID)
    with pytest.raises(NotFound):
        client.jobs.delete(JOB_ID)


@pytest.mark.parametrize("key", ["a\nb", "é", " a"])
def test_a_key_that_no_header_can_carry_is_refused_unsent(client, receiver, key):
    with pytest.raises(Invalid, match="Idempotency-Key"):
        client.jobs.run(JOB_ID, idempotency_key=key)
    assert receiver.requests == []


def test_a_rate_limit_is_waited_out_for_any_request(client, script, waits):
    script(f"/v1/runs/{RUN_ID}:retry", refusal(429, 7), answer(RUN))
    assert client.runs.retry(RUN_ID).state == "queued"
    assert 7 <= sum(waits) < 8


def test_retry_after_may_be_a_date(client, script, waits):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=25), usegmt=True)
    script("/v1/status", refusal(503, soon), answer({}))
    client.request("GET", "/v1/status")
    assert 1 < waits[0] < 26


@pytest.mark.parametrize("refused", [refusal(429), refusal(503, 3600), refusal(500), refusal(422)])
def test_what_waiting_will_not_soon_mend_is_raised_at_once(client, script, waits, refused):
    script("/v1/status", refused)
    with pytest.raises(ApiError, match=f"refused with {refused[0]}"):
        client.request("GET", "/v1/status")
    assert waits == []


def test_retries_back_off_and_end(client, receiver, script, waits):
    script("/v1/status", refusal(503, "soon"))
    with pytest.raises(ApiError) as raised:
        client.request("GET", "/v1/status")
    assert (raised.value.status, len(receiver.requests)) == (503, 4)
    assert waits == sorted(waits)


def test_a_server_that_is_down_is_tried_again_and_then_named(waits):
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url, "a-token", retries=2) as client, pytest.raises(Unreachable) as raised:
        client.tokens.create("a", "editor")
    assert url in str(raised.value) and "tickwell serve" in str(raised.value)
    assert len(waits) == 2


@pytest.mark.parametrize("status, error", [(404, NotFound), (409, Conflict), (412, Stale)])
def test_an_error_carries_the_problem(client, script, status, error):
    problem = {"detail": "no", "errors": [{"field": "tz", "message": "unknown"}], "later": 1}
    script("/v1/status", answer(problem, status))
    with pytest.raises(error, match=r"^no$") as raised:
        client.request("GET", "/v1/status")
    assert (raised.value.problem, raised.value.errors) == (problem, problem["errors"])


def test_another_servers_404_is_not_taken_for_a_missing_job(client, script):
    script(f"/v1/jobs/{JOB_ID}", (404, b"<h1>nginx</h1>", {}))
    with pytest.raises(ApiError, match="answered 404") as raised:
        client.jobs.delete(JOB_ID)
    assert not isinstance(raised.value, NotFound)


@pytest.mark.parametrize("body", [b"<html>", b"", b"[]", b'{"hello": 1}'])
def test_an_answer_that_is_not_tickwells_is_named(client, script, body):
    script(f"/v1/runs/{RUN_ID}", (200, body, {}))
    script("/v1/runs?limit=1000", (200, body, {}))
    for call in (lambda: client.runs.get(RUN_ID), lambda: list(client.runs.list())):
        with pytest.raises(Unreachable, match="Is it Tickwell"):
            call()


def test_a_redirect_is_reported_and_not_followed(client, receiver, script):
    script("/v1/status", (308, b"", {"Location": receiver.url("/elsewhere")}))
    with pytest.raises(ApiError, match=r"pointing to .*/elsewhere"):
        client.request("GET", "/v1/status")
    assert not receiver.at("/elsewhere")


def test_pages_are_fetched_as_they_are_needed(client, receiver, script):
    script("/v1/runs?limit=1000", answer({"runs": [RUN], "next_cursor": "a"}))
    script("/v1/runs?limit=1000&cursor=a", answer({"runs": [], "next_cursor": "b"}))
    script("/v1/runs?limit=1000&cursor=b", answer({"runs": [RUN, RUN], "next_cursor": None}))
    runs = client.runs.list()
    next(runs)
    assert len(receiver.requests) == 1
    assert len(list(runs)) == 2


def test_what_a_later_server_adds_is_kept(client, script):
    later = RUN | {"state": "hibernating", "region": {"name": "north"}}
    script(f"/v1/runs/{RUN_ID}", answer(later))
    assert client.runs.get(RUN_ID).model_dump(mode="json", exclude_unset=True) == later


def test_a_log_that_breaks_off_is_an_error(client, script):
    script(f"/v1/runs/{RUN_ID}/logs", (200, b"half", {"Content-Length": 9, "Connection": "close"}))
    with pytest.raises(Unreachable, match="broke off"):
        list(client.runs.logs(RUN_ID))


def test_waiting_for_a_run_can_time_out(client, script):
    script(f"/v1/runs/{RUN_ID}", answer(RUN))
    with pytest.raises(TimeoutError, match="still queued"):
        client.runs.wait(RUN_ID, timeout_s=0)


def test_a_proxy_variable_does_not_divert_loopback(receiver, script, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    script("/v1/status", answer({"ok": True}))
    with Client(receiver.url(), "a-token") as client:
        assert client.request("GET", "/v1/status") == {"ok": True}


@pytest.fixture
def secure(tmp_path):
    """A server whose certificate comes from the private CA in ca.pem."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Receiver(tls=context) as server:
        server.routes[f"/v1/runs/{RUN_ID}"] = lambda *_: answer(RUN)
        yield server


def test_a_private_ca_is_trusted_once_it_is_named(secure, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Client(secure.url(), "a-token") as client:
        assert client.runs.get(RUN_ID).run_id == RUN_ID


def test_an_untrusted_server_gets_no_token_and_no_second_try(secure, waits):
    with Client(secure.url(), "a-token") as client, pytest.raises(Unreachable) as raised:
        client.runs.get(RUN_ID)
    assert "is not trusted" in str(raised.value) and "SSL_CERT_FILE" in str(raised.value)
    assert (secure.requests, waits) == ([], [])


@pytest.mark.parametrize("name", ["absent.pem", "nonsense.pem"])
def test_a_ca_file_that_cannot_be_used_is_named(receiver, tmp_path, monkeypatch, name):
    (tmp_path / "nonsense.pem").write_text("nonsense")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))
    with pytest.raises(Misconfigured, match="SSL_CERT_FILE"):
        Client(receiver.url(), "a-token")


def test_a_query_in_the_path_is_sent_beside_the_params(client, receiver, script):
    whole = "/v1/jobs?label=a%3D1&label=b%3D2&limit=5"
    script(whole, answer({}))

    client.request("GET", "/v1/jobs?label=a%3D1&label=b%3D2", params={"limit": 5})

    assert [each.path for each in receiver.requests] == [whole]


def test_any_mapping_can_be_sent(client, receiver, script):
    script("/v1/jobs:delete", answer({"deleted": 1}))

    client.jobs.delete_many(labels=MappingProxyType({"customer": "acme"}))

    assert json.loads(receiver.requests[0].body)["labels"] == {"customer": "acme"}


def test_a_timeout_may_be_a_timedelta(receiver, script):
    script(f"/v1/runs/{RUN_ID}", answer(RUN))
    with Client(receiver.url(), "a-token", timeout_s=timedelta(minutes=1)) as client:
        assert client.request("GET", f"/v1/runs/{RUN_ID}", timeout_s=timedelta(minutes=1)) == RUN
        with pytest.raises(TimeoutError, match=r"still queued after 0\.001 s"):
            client.runs.wait(RUN_ID, timeout_s=timedelta(milliseconds=1))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda client: client.jobs.get(None), "job's name or id must be text, not NoneType"),
        (lambda client: client.jobs.pause(7), "job's name or id must be text, not int"),
        (lambda client: client.runs.get(RUN), "name or id must be text, not dict"),
        (lambda client: client.jobs.edit("report", if_match=2), "etag, must be text, not int"),
        (lambda client: client.jobs.run(JOB_ID, idempotency_key=7), "Key must be text, not int"),
    ],
)
def test_an_argument_that_is_not_text_is_named(client, receiver, mistake, words):
    with pytest.raises(TypeError, match=words):
        mistake(client)
    assert not receiver.requests
