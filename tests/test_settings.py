import re
from pathlib import Path

import pytest

from tickwell.model.errors import Misconfigured
from tickwell.settings import Settings, load_settings, misspelt_variables

ROOT = Path(__file__).parents[1]
KEY = "k" * 32
OF_CLIENTS = {"URL", "TOKEN", "SIGNING_SECRET"}
OF_RUNS = {"RUN_ID", "JOB_ID", "JOB_NAME", "TEAM", "DUE_AT", "ATTEMPT", "FENCE_TOKEN", "ARGS"}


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


def test_a_line_break_is_no_part_of_a_key(monkeypatch):
    monkeypatch.setenv("TICKWELL_SECRET_KEY", f"{KEY}\r\n")

    assert load_settings().required("secret_key") == KEY


@pytest.mark.parametrize(("text", "key"), [(f"{'o' * 32}, {KEY},", KEY), (f"a,{KEY}", f"a,{KEY}")])
def test_an_old_key_may_be_one_of_several_or_hold_a_comma(monkeypatch, text, key):
    monkeypatch.setenv("TICKWELL_OLD_SECRET_KEYS", text)

    assert key in [each.get_secret_value() for each in load_settings().old_secret_keys]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PUBLIC_URL", "hidden.example.com"),
        ("HEARTBEAT_URL", "hc.example.com/hidden"),
        ("HEARTBEAT_URL", "https://[hidden]/"),
        ("OLD_SECRET_KEYS", "hidden"),
        ("DATA_DIR", "~hidden/data"),
    ],
)
def test_a_wrong_value_is_refused_by_name_without_being_shown(monkeypatch, name, value):
    monkeypatch.setenv(f"TICKWELL_{name}", value)

    with pytest.raises(Misconfigured, match=f"^TICKWELL_{name}: ") as refused:
        load_settings()
    assert "hidden" not in str(refused.value)


def test_values_are_read_as_people_write_them(monkeypatch):
    monkeypatch.setenv("TICKWELL_LOG_LEVEL", "DEBUG")
    monkeypatch.setenv("TICKWELL_DATA_DIR", "~/data")
    monkeypatch.setenv("TICKWELL_EGRESS_DENY", "203.0.113.7/24, 2001:db8::1,")

    settings = load_settings()

    assert (settings.log_level, settings.data_dir) == ("debug", Path.home() / "data")
    assert list(map(str, settings.egress_deny)) == ["203.0.113.0/24", "2001:db8::1/128"]


def test_a_misspelt_setting_is_noticed_but_not_a_clients_or_a_runs_variable(monkeypatch):
    for name in {"DB_URL", "RETENTION", "LOG_STORE"} | OF_CLIENTS | OF_RUNS:
        monkeypatch.setenv(f"TICKWELL_{name}", "1")

    assert misspelt_variables() == {
        "TICKWELL_DB_URL": "TICKWELL_DATABASE_URL",
        "TICKWELL_RETENTION": "TICKWELL_RETENTION_DAYS",
    }


def test_the_defaults_are_those_that_were_released():
    released = {"lease_s": 30, "heartbeat_s": 10, "drain_s": 25, "bucket_lease_s": 10}
    released |= {"retention_days": 90, "container_runtime": "docker", "local_mode": False}

    assert load_settings().model_dump(include=set(released)) == released


def test_the_manual_the_deployments_and_the_messages_name_only_variables_that_exist():
    patterns = ("README.md", "docs/*.md", "deploy/**/*.yaml", "deploy/*/*.service", "src/**/*.py")
    files = [ROOT / "deploy/Dockerfile", *(file for each in patterns for file in ROOT.glob(each))]
    text = "".join(file.read_text(encoding="utf-8") for file in files)

    named = set(re.findall(r"\bTICKWELL_([A-Z_]+)", text))

    assert named - OF_CLIENTS - OF_RUNS == set(map(str.upper, Settings.model_fields))
