"""Kubernetes CronJobs as container jobs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tickwell.importers.documents import read_documents
from tickwell.importers.manifest import Part
from tickwell.importers.node import Node
from tickwell.importers.pod import Losses, container_target
from tickwell.importers.source import Source
from tickwell.model.errors import Invalid
from tickwell.model.problems import parse_spec
from tickwell.model.schedule import find_zone, parse_schedule
from tickwell.model.schedule.parse import NeverFires
from tickwell.model.spec import MAX_TIMEOUT_S

_OVERLAP = {"Allow": "allow", "Forbid": "skip", "Replace": "replace"}
_DEFAULT_BACKOFF_LIMIT, _MAX_RETRIES = 6, 100
_ZONE_PREFIX = re.compile(r"(?:CRON_)?TZ=(\S+)\s+(.*)")


def import_kubernetes(
    source: Source, *, namespace: str | None = None, tz: str = "UTC"
) -> list[dict[str, Any]]:
    """The file's CronJobs, or those of one namespace. `tz` is the cluster's own zone."""
    tz = find_zone(tz).key
    found: dict[tuple[str, str], Part] = {}
    for cron_job in _cron_jobs(source, read_documents(source)):
        metadata = cron_job.part("metadata")
        home = metadata.text("namespace") or namespace or "default"
        name = metadata.text("name", required=True)
        if not name or namespace not in (None, home):
            continue
        if first := found.get((home, name)):
            metadata.refuse("name", f"{name} is a duplicate: see line {first.node.line}")
        found[home, name] = cron_job
    if not found and not source.errors:
        source.error(
            1, "no CronJob found" + (f" in the namespace {namespace}" if namespace else "")
        )

    jobs, uses = [], Counter(name for _, name in found)
    for (home, name), cron_job in found.items():
        if uses[name] > 1:
            source.warn(cron_job.node.line, f"{name} is in several namespaces: named {home}.{name}")
            name = f"{home}.{name}"
        if job := _convert(cron_job, name, tz):
            jobs.append(job)
    return jobs


def _cron_jobs(source: Source, nodes: Iterable[Node], kind: str = "") -> Iterator[Part]:
    for node in nodes:
        if isinstance(node.value, list):
            yield from _cron_jobs(source, node.items)
            continue
        if not isinstance(node.value, dict):
            source.error(node.line, "this is not a Kubernetes object")
            continue
        manifest = Part(source, node, "the manifest")
        own_kind = manifest.text("kind", required=not kind) or kind
        if own_kind.lower() == "cronjob":
            yield manifest
        elif own_kind.lower().endswith("list"):
            # The API's own CronJobList leaves the kind out of its items.
            yield from _cron_jobs(source, node.get("items").items, own_kind[: -len("list")])
        elif own_kind:
            source.warn(node.line, f"skipped a {own_kind}: only CronJobs are imported")


def _convert(cron_job: Part, name: str, cluster_tz: str) -> dict[str, Any] | None:
    source, losses = cron_job.source, Losses()
    findings_before = len(source.findings)
    spec = cron_job.part("spec")
    job_template = spec.part("jobTemplate")
    job_spec = job_template.part("spec")
    template = job_spec.part("template")
    pod = template.part("spec")
    timing = _timing(spec, name, cluster_tz)
    limits = _limits(spec, job_spec, pod, losses)
    job = {"name": name, **timing, "target": container_target(pod, losses), **limits}
    if overlap := spec.choice("concurrencyPolicy", _OVERLAP):
        job["overlap"] = overlap
    if spec.switch("suspend"):
        job["paused"] = True
    for key in ("parallelism", "completions"):
        if (count := job_spec.number(key)) not in (None, 1):
            losses.needed.append((job_spec.line_of(key), f"{key} of {count}"))
    losses.add_unread(spec, job_template, job_spec, template)
    if len(source.findings) > findings_before:
        return None

    for line, note in losses.notes:
        source.warn(line, f"{name}: {note}")
    for line, lost in losses.needed:
        source.warn(line, f"{name}: imported paused, because it loses {lost}")
    if losses.needed:
        lost = "; ".join(sorted(what for _, what in losses.needed))
        job |= {"paused": True, "description": f"Imported from Kubernetes without: {lost}."}
    try:
        parse_spec(job)
    except Invalid as error:
        source.error(cron_job.node.line, f"{name}: {error}")
    return job


def _timing(spec: Part, name: str, cluster_tz: str) -> dict[str, str]:
    text, zone = spec.text("schedule", required=True).strip(), spec.text("timeZone")
    if not text:
        return {}
    if prefixed := _ZONE_PREFIX.fullmatch(text):
        zone, text = prefixed.groups()
    try:
        tz = find_zone(zone or cluster_tz).key
        schedule = _schedule(text)
        parse_schedule(schedule, tz)
    except NeverFires as error:
        spec.source.warn(spec.line_of("schedule"), f"{name}: not imported: {error}")
    except Invalid as error:
        line = spec.line_of("timeZone" if error.field == "tz" and not prefixed else "schedule")
        spec.source.error(line, f"{name}: {error}")
    else:
        return {"schedule": schedule, "tz": tz}
    return {}


def _schedule(text: str) -> str:
    """The same days in our dialect. To Kubernetes `*/2` is no star, so the day rule stays OR."""
    if text.startswith("@"):
        return text
    fields = text.replace("?", "*").split()
    if len(fields) != 5:
        raise Invalid(f"a CronJob's schedule has five fields, but this has {len(fields)}")
    minute, hour, day, month, weekday = fields
    day, weekday = ("*" if {"*", "*/1"} & set(f.split(",")) else f for f in (day, weekday))
    # Its week ends at 6, where ours goes on to 7 and would add Sunday to 1/2.
    weekday = re.sub(r"(^|,)(\w+)/", r"\1\2-6/", weekday)
    if "*" not in (day, weekday):
        day, weekday = day.replace("*", "1-31"), weekday.replace("*", "0-6")
    return " ".join((minute, hour, day, month, weekday))


def _limits(spec: Part, job_spec: Part, pod: Part, losses: Losses) -> dict[str, int]:
    def capped(part: Part, key: str, default: int, most: int) -> int:
        value = part.number(key)
        if value is not None and value > most:
            losses.notes.append((part.line_of(key), f"{key} is cut to the limit of {most:,}"))
        return default if value is None else min(value, most)

    deadline = "activeDeadlineSeconds"
    overall = capped(job_spec, deadline, MAX_TIMEOUT_S, MAX_TIMEOUT_S)
    limits = {
        "timeout_s": min(overall, capped(pod, deadline, MAX_TIMEOUT_S, MAX_TIMEOUT_S)),
        "max_retries": capped(job_spec, "backoffLimit", _DEFAULT_BACKOFF_LIMIT, _MAX_RETRIES),
    }
    if overall < MAX_TIMEOUT_S and limits["max_retries"]:
        note = f"{deadline} now limits each attempt, not all of them together"
        losses.notes.append((job_spec.line_of(deadline), note))
    if (starting := spec.number("startingDeadlineSeconds")) is not None:
        limits["expires_after_s"] = max(starting, 1)
    return limits
