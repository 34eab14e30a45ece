"""Job ids, run ids and buckets. The formats and hashes here are frozen for good.

A job's id is a serial number with its bucket in the low ten bits, so it finds its shard with no
look-up. A run's id is its job's id and its due time, so it also finds its partition.
"""

import hashlib
import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tickwell.model.errors import NotFound

BUCKETS = 1024

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_JOB_ID = re.compile(r"job_([0-7][0-9a-f]{15})")
_RUN_ID = re.compile(r"run_([0-7][0-9a-f]{15})_([0-9a-f]{14})")


class RunKey(NamedTuple):
    job_id: int
    due_at: datetime


def stable_hash(*parts: str) -> int:
    """A 64-bit hash that is the same in every process and every release."""
    return int.from_bytes(hashlib.sha256("\0".join(parts).encode()).digest()[:8])


def bucket_for(team: str, name: str | None) -> int:
    """Where a new job goes. A name decides it, so that one shard can keep the name unique."""
    if name is None:
        return secrets.randbelow(BUCKETS)
    return stable_hash("bucket", team, name) % BUCKETS


def new_job_id(serial: int, bucket: int) -> int:
    return serial * BUCKETS + bucket


def bucket_of(job_id: int) -> int:
    return job_id % BUCKETS


def format_job_id(job_id: int) -> str:
    return f"job_{job_id:016x}"


def format_run_id(job_id: int, due_at: datetime) -> str:
    return f"run_{job_id:016x}_{(due_at - _EPOCH) // _MICROSECOND:014x}"


def is_job_id(text: str) -> bool:
    return _JOB_ID.fullmatch(text) is not None


def parse_job_id(text: str) -> int:
    if not (match := _JOB_ID.fullmatch(text)):
        raise NotFound(f"{text[:80]!r} is not a job id: those are job_ and 16 hex digits")
    return int(match[1], 16)


def parse_run_id(text: str) -> RunKey:
    if not (match := _RUN_ID.fullmatch(text)):
        raise NotFound(f"{text[:80]!r} is not a run id: copy one from a list of runs")
    return RunKey(int(match[1], 16), _EPOCH + int(match[2], 16) * _MICROSECOND)
