"""Tickwell's Python client. It needs only httpx and pydantic."""

from tickwell_client.calendars import Calendar
from tickwell_client.callbacks import Callback, verify_callback
from tickwell_client.channels import Channel
from tickwell_client.client import AsyncClient, Client
from tickwell_client.errors import (
    ApiError,
    BadCallback,
    Conflict,
    NotFound,
    Stale,
    TickwellError,
    Unreachable,
)
from tickwell_client.issuer import Issuer
from tickwell_client.limits import Limit
from tickwell_client.monitoring import Forecast, Status
from tickwell_client.pod_templates import PodTemplate
from tickwell_client.records import (
    AlertTrial,
    AppliedJob,
    Attempt,
    Audit,
    Event,
    Freeze,
    Identity,
    Job,
    JobFields,
    Move,
    NewToken,
    Placement,
    Preview,
    Run,
    Secret,
    Shard,
    Team,
    Token,
)
from tickwell_client.reporting import Reporter
from tickwell_client.teams import TeamFields

__all__ = [
    "AlertTrial",
    "ApiError",
    "AppliedJob",
    "AsyncClient",
    "Attempt",
    "Audit",
    "BadCallback",
    "Calendar",
    "Callback",
    "Channel",
    "Client",
    "Conflict",
    "Event",
    "Forecast",
    "Freeze",
    "Identity",
    "Issuer",
    "Job",
    "JobFields",
    "Limit",
    "Move",
    "NewToken",
    "NotFound",
    "Placement",
    "PodTemplate",
    "Preview",
    "Reporter",
    "Run",
    "Secret",
    "Shard",
    "Stale",
    "Status",
    "Team",
    "TeamFields",
    "TickwellError",
    "Token",
    "Unreachable",
    "verify_callback",
]
