"""One attempt at a run, as a worker holds it between the claim and the result."""

from dataclasses import dataclass
from datetime import datetime

from tickwell.model.ids import format_job_id, format_run_id
from tickwell.model.run import Kind
from tickwell.model.times import format_instant


@dataclass(slots=True)
class Attempt:
    job_id: int
    due_at: datetime
    number: int
    fence_token: int
    team_id: int
    kind: Kind
    exclusive: bool
    """The job forbids overlap, so the attempt must not outlive its lease."""
    job_name: str | None
    target_json: str
    args_json: str
    timeout_s: float
    pool: str = "default"

    @property
    def run_id(self) -> str:
        return format_run_id(self.job_id, self.due_at)

    def environment(self, team: str) -> dict[str, str]:
        """The run's facts, as a container or a command gets them."""
        return {
            "TICKWELL_RUN_ID": self.run_id,
            "TICKWELL_JOB_ID": format_job_id(self.job_id),
            "TICKWELL_JOB_NAME": self.job_name or "",
            "TICKWELL_TEAM": team,
            "TICKWELL_DUE_AT": format_instant(self.due_at),
            "TICKWELL_ATTEMPT": str(self.number),
            "TICKWELL_FENCE_TOKEN": str(self.fence_token),
            "TICKWELL_ARGS": self.args_json,
        }
