"""These values are frozen for good: stored jobs and receivers' records depend on them."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from tickwell.model import ids
from tickwell.model.errors import NotFound
from tickwell.model.ticks import jitter


def test_a_names_bucket_is_frozen():
    assert ids.bucket_for("default", "daily-report") == 561
    assert ids.bucket_for("shop", "été") == 971


def test_a_jobs_jitter_is_frozen():
    job = SimpleNamespace(seed="shop/daily-report", jitter_s=60)
    assert jitter(job) == timedelta(milliseconds=49660)


def test_ids_are_frozen_and_carry_their_bucket_and_due_time():
    key = ids.RunKey(ids.new_job_id(1798174800000000, 7), datetime(2030, 1, 2, 3, 4, 5, 6, UTC))
    assert ids.format_run_id(*key) == "run_198db8c8cad00007_06ba2d4473d346"
    assert ids.parse_run_id("run_198db8c8cad00007_06ba2d4473d346") == key
    assert ids.bucket_of(ids.parse_job_id("job_198db8c8cad00007")) == 7


@pytest.mark.parametrize("text", ["", "job_1", "job_" + "f" * 16, "job_" + "0" * 16 + "\n"])
def test_what_is_no_id_is_not_found(text):
    with pytest.raises(NotFound):
        ids.parse_job_id(text)
