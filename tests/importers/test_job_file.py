import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tickwell.importers.job_file import read_job_files
from tickwell.importers.schema import job_file_schema
from tickwell.importers.source import Source
from tickwell.importers.writer import shortest_definition, write_job_file
from tickwell.model.spec import JobSpec

CLEAN = (Path(__file__).with_name("samples") / "jobs.yaml").read_text()
SCHEMA = Path(__file__).parents[2] / "docs" / "jobs.schema.json"
ONE = "jobs:\n- name: a\n  schedule: daily\n  target: http://example.com\n"


def read(data, name="jobs.yaml"):
    source = Source.decode(data.encode() if isinstance(data, str) else data, name)
    return [job.spec for job in read_job_files([source])], source.errors


def only(text):
    specs, errors = read(text)
    assert errors == []
    [spec] = specs
    return spec


def test_anchors_share_settings_between_jobs():
    (report, poll, launch), errors = read(CLEAN)
    assert (report.tz, report.max_retries, report.args["copies"]) == ("Europe/Berlin", 5, 2)
    assert (poll.tz, poll.target.method, launch.priority, errors) == ("UTC", "GET", 8, [])


AS_SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1 comment": CLEAN.encode("latin-1"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace("  ", "\t"),
    "no final newline": CLEAN.rstrip(),
    "no quotes": CLEAN.replace('"', ""),
    "letter case": CLEAN.replace("jobs:", "Jobs:").replace("url:", "URL:").replace("skip", "Skip"),
    "typed values": CLEAN.replace("false", "no").replace(": 90", ": 1m30s").replace("T09", " 09"),
    "json with tabs": json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    "two documents": CLEAN.replace("  - name: launch", "---\njobs:\n  - name: launch"),
}


@pytest.mark.parametrize("how", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(how):
    assert read(AS_SAVED[how]) == read(CLEAN)


@pytest.mark.parametrize("name", ["no", "true", "1.10", "007", "2027-01-05", "1e3", "12:30"])
def test_a_name_stays_as_it_was_written(name):
    assert only(ONE.replace("name: a", f"name: {name}")).name == name


def test_args_get_only_the_types_that_json_would_give_them():
    spec = only(ONE + "  args: [no, true, 010, 1:30, 2027-01-05, 1e3, '5', ~, {404: on}]")
    assert spec.args == ["no", True, "010", "1:30", "2027-01-05", 1000, "5", None, {"404": "on"}]


def test_an_unquoted_schedule_is_read_but_an_alias_and_a_script_are_left_alone():
    assert only(ONE.replace("daily", "@every 90s  # often")).schedule == "@every 90s"
    assert only("x-when: &when hourly\n" + ONE.replace("daily", "*when")).schedule == "hourly"
    spec = only(ONE.replace("daily", "* * * * *") + "  args: |\n    schedule: */5 * * * *\n")
    assert (spec.schedule, spec.args) == ("* * * * *", "schedule: */5 * * * *\n")


def test_leaving_out_paused_differs_from_false():
    report, poll, _ = read_job_files([Source("jobs.yaml", CLEAN)])
    assert ("paused" in report.definition, poll.definition["paused"]) == (False, False)


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (ONE + "  schedule: hourly\n", 5, "duplicate key 'schedule', first on line 3"),
        (ONE + "  Schedule: hourly\n", 5, "another letter case"),
        (ONE + ONE.removeprefix("jobs:\n"), 5, "duplicate name, first in jobs.yaml, line 2"),
        (ONE + "  max_retrys: 1\n", 5, "did you mean max_retries"),
        (ONE + "  timeout_s: 1:30\n", 5, "must be a number"),
        (ONE + "  start_at: in 10m\n", 5, "not a date"),
        (ONE + "  idempotency_key: k\n", 5, "no use in a file"),
        (ONE + "  args: !!python/name:os.system\n", 5, "tag"),
        (ONE + "  args: &me [*me]\n", 5, "no finished anchor"),
        (ONE + "  args: {{ template }}\n", 5, "template"),
        (ONE + "  args: " + "[" * 100_000, 5, "nest"),
        (ONE + "  args: " + "[" * 70 + "]" * 70, 5, "too deep"),
        (ONE + "  args: 'open\n\n", 5, "not valid YAML"),
        (ONE + "\targs: 1\n", 5, "spaces, not tabs"),
        (ONE + "  args: \0\n", 5, "control character"),
        ((ONE + "  args: café\n").encode("latin-1"), 5, "save the file as UTF-8"),
        (ONE + "defaults: {}\n", 5, "unknown key"),
        (ONE.replace("name: a", "tz: UTC"), 2, "matches jobs by name"),
        (ONE.replace("name: a", "name: null"), 2, "put it in quotes"),
        ("jobs: [{name: a, schedule: */5 * * * *}]", 1, "quote a value that starts with *"),
        (BOMB + ONE, 21, "aliases expand"),
        ("```yaml\n" + ONE + "```", 1, "Markdown fence"),
        (ONE.replace("name: a", "name:\xa0a"), 3, "no-break space"),
        ("# nothing\n", 1, "empty"),
        ("jobs:\n", 1, "no list of jobs"),
        ("apiVersion: batch/v1\n", 1, "import kubernetes"),
        ('{"jobs": [],\n "jobs": []}', 2, "duplicate key"),
        ('{"jobs": [\n{"args": NaN}]}', 2, "NaN"),
        ("[" * 100_000, 1, "too deep"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_wrong_file_is_refused_with_the_line_and_the_cause(text, line, cause):
    first = read(text)[1][0]
    assert first.line == line
    assert cause in first.message


def test_broken_json_is_called_json():
    [error] = read('{"jobs": [\n{"name": "a"} {}]}', "jobs.json")[1]
    assert (error.line, error.message[:14]) == (2, "not valid JSON")


def test_every_error_is_listed_at_once():
    text = CLEAN.replace("0 9 *", "0 25 *").replace("GET", "FETCH").replace("0.5", "lots")
    assert [(error.line, error.message.split(": ")[:2]) for error in read(text)[1]] == [
        (9, ["job 'daily-report'", "schedule"]),
        (23, ["job 'poll-orders'", "target.method"]),
        (36, ["job 'launch'", "target.cpus"]),
    ]


TRAPS = ["no", "null", "", "1e3", "010", "<<", "~", "*/5 * * * *", "a\n\tschedule: * *\n", "\x85🍲"]
TEXT = st.sampled_from(TRAPS) | st.text(st.sampled_from(" \t\n\r:#-'\"\\a1é\u2028\ufeff\ufffd\x1b"))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@settings(
    max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(VALUES, TEXT, st.booleans())
def test_what_is_written_reads_back_the_same(args, text, as_json):
    target = {"type": "command", "command": ["echo", text], "env": {"A": text}, "stdin": text}
    spec = JobSpec(name="no", description=text, schedule="* * * * *", target=target, args=args)
    definition = shortest_definition(spec.model_dump(mode="json") | {"job_id": "job_1"})
    assert only(write_job_file([definition], as_json=as_json)) == spec


def test_an_export_leaves_defaults_out():
    shown = only(ONE).model_dump(mode="json")
    assert [shortest_definition(shown)] == yaml.safe_load(ONE)["jobs"]


def test_the_published_schema_is_the_current_one():
    assert json.loads(SCHEMA.read_text()) == job_file_schema(), "see importers/schema.py"


def test_the_schema_takes_good_files_and_refuses_bad_ones():
    validator = jsonschema.Draft202012Validator(job_file_schema())
    validator.check_schema(validator.schema)
    for good in (CLEAN, ONE + "  timeout_s: 2h"):
        validator.validate(yaml.safe_load(good))
    for bad in (
        "nme: a",
        "run_at: '2099-01-01'",
        "max_retries: 101",
        "timeout_s: 0",
        "priority: 10",
    ):
        assert not validator.is_valid(yaml.safe_load(f"{ONE}  {bad}")), bad
