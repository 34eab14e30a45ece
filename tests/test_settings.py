import pytest

from tickwell.model.errors import Misconfigured
from tickwell.settings import load_settings


@pytest.mark.parametrize(("lease_s", "heartbeat_s"), [(3, 1), (12, 4), (30, 10), (600, 10)])
def test_the_heartbeat_follows_a_short_lease(monkeypatch, lease_s, heartbeat_s):
    monkeypatch.setenv("TICKWELL_LEASE_S", str(lease_s))

    assert load_settings().heartbeat_s == heartbeat_s


def test_a_heartbeat_that_is_set_is_kept_or_refused(monkeypatch):
    monkeypatch.setenv("TICKWELL_HEARTBEAT_S", "10")

    assert load_settings(lease_s=12).heartbeat_s == 10
    with pytest.raises(Misconfigured, match="shorter than TICKWELL_LEASE_S"):
        load_settings(lease_s=10)


@pytest.mark.parametrize("variable", ["TICKWELL_ADMIN_TOKEN", "TICKWELL_SECRET_KEY"])
def test_a_short_key_is_refused_without_being_shown(monkeypatch, variable):
    monkeypatch.setenv(variable, "k" * 31)

    with pytest.raises(Misconfigured, match=f"{variable}: must have 32 characters") as refused:
        load_settings()
    assert "kkk" not in str(refused.value)
