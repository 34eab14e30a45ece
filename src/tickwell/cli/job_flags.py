"""The options of `jobs create` and `jobs edit`, and the job's fields that they stand for."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from tickwell.cli.flags import blaming, given, instant, option, seconds
from tickwell.model.errors import Invalid

Fields = dict[str, Any]
Text = str | None

DURATION_FLAGS = ("timeout", "retry_backoff", "grace", "expires_after", "jitter")

# Each target flag, the field that it sets, and the types of target that have that field.
_TARGET_FLAGS = {
    "--url": ("url", ["http"]),
    "--method": ("method", ["http"]),
    "--header": ("headers", ["http"]),
    "--body": ("body", ["http"]),
    "--image": ("image", ["container"]),
    "--entrypoint": ("entrypoint", ["container"]),
    "--memory-mb": ("memory_mb", ["container"]),
    "--cpus": ("cpus", ["container"]),
    "--pull": ("pull", ["container"]),
    "--registry-secret": ("registry_secret", ["container"]),
    "--command": ("command", ["command", "container"]),
    "--env": ("env", ["command", "container"]),
    "--stdin": ("stdin", ["command"]),
}


@dataclass(frozen=True)
class JobFlags:
    schedule: Annotated[
        Text, option("CRON", "When: '*/5 * * * *', '@every 90s' or daily.", "--schedule", "-s")
    ] = None
    at: Annotated[Text, option("TIME", "Or run once: 'in 10m', '2030-01-05 09:00' or now.")] = None
    tz: Annotated[Text, option("ZONE", "The zone of the schedule and times. Default: UTC.")] = None
    url: Annotated[Text, option("URL", "What: send a signed request here.", "--url")] = None
    command: Annotated[Text, option("LINE", "Or run a shell line, in --image if given.")] = None
    image: Annotated[Text, option("NAME", "Or run a container.")] = None
    file: Annotated[
        Text, option("PATH", "Read the job from YAML or JSON; flags win.", "--file", "-f")
    ] = None
    description: Annotated[Text, option("TEXT", "A note for people.")] = None
    args: Annotated[Text, option("JSON", "Passed to each run.")] = None

    method: Annotated[Text, option("VERB", "The request's method. Default: POST.")] = None
    header: Annotated[
        list[str] | None, option("NAME:VALUE", "A request header; repeatable.", "--header", "-H")
    ] = None
    body: Annotated[Text, option("TEXT", "The request's body, instead of the run's facts.")] = None
    env: Annotated[
        list[str] | None, option("NAME=VALUE", "A variable; repeatable.", "--env", "-e")
    ] = None
    stdin: Annotated[Text, option("TEXT", "The command's standard input.")] = None
    entrypoint: Annotated[Text, option("LINE", "Replaces the image's entrypoint.")] = None
    memory_mb: Annotated[int | None, option("N", "The container's memory limit.")] = None
    cpus: Annotated[float | None, option("N", "The container's CPU limit.")] = None
    pull: Annotated[Text, option("WHEN", "Pull the image: missing, always or never.")] = None
    registry_secret: Annotated[Text, option("NAME", "The secret that holds user:password.")] = None

    timeout: Annotated[Text, option("DURATION", "For each attempt: 90s, 10m, 2h.")] = None
    max_retries: Annotated[int | None, option("N", "Retries before a run is dead.")] = None
    retry_backoff: Annotated[Text, option("DURATION", "The first wait; each doubles.")] = None
    priority: Annotated[Text, option("LEVEL", "0 to 9, or low, normal or high.")] = None
    overlap: Annotated[
        Text, option("POLICY", "While a run is unfinished: allow, skip, queue or replace.")
    ] = None
    catch_up: Annotated[Text, option("POLICY", "Of missed ticks: skip, once or all.")] = None
    grace: Annotated[Text, option("DURATION", "How late an outage may make a tick.")] = None
    expires_after: Annotated[Text, option("DURATION", "Skip a run not started by then.")] = None
    jitter: Annotated[Text, option("DURATION", "Start at a stable offset below this.")] = None
    start_at: Annotated[Text, option("TIME", "No tick before this time.")] = None
    end_at: Annotated[Text, option("TIME", "No tick after this time.")] = None
    pool: Annotated[Text, option("NAME", "Which workers run it.")] = None

    def fields(self, *, tz: str = "UTC", target: Fields | None = None) -> Fields:
        """What the file and the flags set. `tz` and `target` are those of the job being edited."""
        if self.schedule is not None and self.at is not None:
            raise Invalid("give --schedule to repeat or --at to run once, not both")
        fields = {} if self.file is None else _read_file(self.file)
        if self.schedule is not None or self.at is not None:
            fields |= {"schedule": self.schedule, "run_at": None}
        fields |= self._plain() | self._durations()
        fields |= self._times(str(fields.get("tz", tz)))
        if self.args is not None:
            fields["args"] = _json(self.args)
        if changes := self._target_changes():
            fields["target"] = _changed_target(fields.get("target", target), changes)
        return fields

    def _plain(self) -> Fields:
        is_number = self.priority is not None and self.priority[:9].isdecimal()
        return given(
            tz=self.tz,
            description=self.description,
            max_retries=self.max_retries,
            priority=int(str(self.priority)[:9]) if is_number else self.priority,
            overlap=self.overlap and self.overlap.lower(),
            catch_up=self.catch_up and self.catch_up.lower(),
            pool=self.pool,
        )

    def _durations(self) -> Fields:
        return {
            f"{name}_s": seconds(_flag(name), text)
            for name in DURATION_FLAGS
            if (text := getattr(self, name)) is not None
        }

    def _times(self, tz: str) -> Fields:
        return {
            "run_at" if name == "at" else name: instant(_flag(name), text, tz)
            for name in ("at", "start_at", "end_at")
            if (text := getattr(self, name)) is not None
        }

    def _target_changes(self) -> Fields:
        values = given(**{_flag(name): value for name, value in vars(self).items()})
        changes = {flag: values[flag] for flag in _TARGET_FLAGS if flag in values}
        for flag, separator in (("--header", ":"), ("--env", "=")):
            if pairs := changes.pop(flag, None):
                changes[flag] = dict(_pair(flag, text, separator) for text in pairs)
        return changes


def _changed_target(old: Any, changes: Fields) -> Fields:
    """A target of the same type keeps what the flags do not mention."""
    old = {"type": "http", "url": old} if isinstance(old, str) else old
    old = old if isinstance(old, dict) else {}
    kind = old.get("type")
    if "--url" in changes:
        kind = "http"
    elif "--image" in changes:
        kind = "container"
    elif "--command" in changes and kind != "container":
        kind = "command"
    if kind is None:
        raise Invalid("say what to run, with --url, --command or --image")
    target = dict(old) if old.get("type") == kind else {"type": kind}
    for flag, value in changes.items():
        field, kinds = _TARGET_FLAGS[flag]
        if kind not in kinds:
            raise Invalid(
                f"{flag} is for {' and '.join(kinds)} jobs, but this job's type is {kind}"
            )
        merge = isinstance(value, dict) and isinstance(target.get(field), dict)
        target[field] = target[field] | value if merge else value
    return target


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _pair(flag: str, text: str, separator: str) -> tuple[str, str]:
    name, found, value = text.partition(separator)
    if not found:
        # The text is not repeated, as it may be a password.
        raise Invalid(f"{flag}: write it as NAME{separator}VALUE")
    return name, value.strip() if separator == ":" else value


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"""--args: not JSON ({error}): write it like '{{"user": 7}}'""") from None


def _read_file(path: str) -> Fields:
    from tickwell.cli.findings import report_findings
    from tickwell.importers.job_file import read_one_job
    from tickwell.importers.source import Source

    with blaming("--file"):
        source = Source.open(path)
    fields = read_one_job(source)
    report_findings([source], consequence="nothing was changed")
    return fields
