"""What the server answers. A field or a state that a later server adds is kept, not refused."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError

from tickwell.client.errors import not_understood

Seconds = int | float


class Record(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    @classmethod
    def read(cls, answer: Any) -> Self:
        try:
            return cls.model_validate(answer)
        except ValidationError as error:
            raise not_understood(f"is no {cls.__name__.lower()}") from error


class Attempt(Record):
    attempt: int
    outcome: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    worker_id: str | None = None
    http_status: int | None = None
    exit_code: int | None = None
    error: str | None = None


class RunSummary(Record):
    run_id: str
    due_at: datetime
    state: str


class Run(RunSummary):
    job_id: str
    job_name: str | None = None
    trigger: str
    attempt: int | None = None
    fence_token: int | None = None
    worker_id: str | None = None
    lease_until: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reason: str | None = None
    waiting_for: str | None = None
    skipped_until: datetime | None = None
    skipped_count: int | None = None
    log_url: str | None = None
    attempts: list[Attempt] = []
    """Empty in a list of runs: get the run to see them."""


class Job(Record):
    job_id: str
    name: str | None = None
    description: str | None = None
    state: str
    schedule: str | None = None
    run_at: datetime | None = None
    tz: str
    start_at: datetime | None = None
    end_at: datetime | None = None
    paused: bool
    target: dict[str, Any]
    args: Any = None
    timeout_s: Seconds
    max_retries: int
    retry_backoff_s: Seconds
    priority: int
    overlap: str
    catch_up: str
    grace_s: Seconds
    expires_after_s: Seconds | None = None
    jitter_s: Seconds
    pool: str
    set: str | None = None
    next_run_at: datetime | None = None
    last_run: RunSummary | None = None

    _etag: str | None = PrivateAttr(default=None)

    @property
    def etag(self) -> str | None:
        """This version of the job, for `if_match`. A job from a list or a batch has none."""
        return self._etag


class Audit(Record):
    expected: int
    ran: int
    skipped: int
    pending: int
    missing: list[datetime]


class Preview(Record):
    next: list[datetime]
    description: str
    warnings: list[str]


class Team(Record):
    name: str
    max_concurrent: int
    weight: int
    max_jobs: int
    max_queued: int
    allowed_pools: list[str]
    allow_commands: bool
    alert_urls: list[str] = []


class Token(Record):
    token_id: str
    name: str | None = None
    role: str
    created_at: datetime


class NewToken(Token):
    token: str
    """Shown this once: the server keeps only a hash."""


class Secret(Record):
    name: str
    updated_at: datetime


class Event(Record):
    at: datetime
    actor: str
    action: str
    subject: str
    details: Any = None
