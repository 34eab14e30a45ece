"""A job's definition as the texts of a form, and back again."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError

from tickwell.console.words import visible
from tickwell.model.errors import Invalid
from tickwell.model.problems import problems
from tickwell.model.spec import JobSpec
from tickwell.model.times import parse_duration, parse_instant
from tickwell.model.zones import find_zone, readings, wall_time

Texts = Mapping[str, str]
"""By field. A target's fields start with its type, as in `http.url`."""

TIMES = ("run_at", "start_at", "end_at")


class FormProblems(Invalid):
    def __init__(self, by_field: dict[str, str]) -> None:
        super().__init__("; ".join(f"{name}: {message}" for name, message in by_field.items()))
        self.by_field = by_field


class Codec(NamedTuple):
    read: Callable[[str], Any]
    write: Callable[[Any], str] = str


def read_number(text: str) -> int | float:
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        raise Invalid("must be a number") from None


def _read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"is not JSON ({error}); text needs double quotes") from None


def _write_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2 if isinstance(value, dict) else None)


def _read_text_or_json(text: str) -> Any:
    """A shell line or a body may start with a bracket too, so what is not JSON stays text."""
    try:
        return _read_json(text) if text.lstrip().startswith(("[", "{")) else text
    except Invalid:
        return text


def _write_text_or_json(value: Any) -> str:
    return value if isinstance(value, str) else _write_json(value)


def _read_pairs(separator: str, text: str) -> Any:
    if text.lstrip().startswith("{"):
        return _read_json(text)
    pairs = {}
    for number, line in enumerate(text.split("\n"), 1):
        name, found, value = line.partition(separator.strip())
        if found:
            pairs[name.strip()] = value.strip()
        elif line.strip():
            raise Invalid(f"line {number} must look like NAME{separator}value")
    return pairs


def _write_pairs(separator: str, pairs: dict[str, str]) -> str:
    lines = "\n".join(f"{name}{separator}{value}" for name, value in pairs.items())
    fits_lines = all(value.isprintable() and value == value.strip() for value in pairs.values())
    return lines if fits_lines else _write_json(pairs)


def _write_seconds(seconds: float) -> str:
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "m")):
        if seconds and seconds % size == 0:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.10g}s"


_WORD = Codec(str.strip)
_TEXT = Codec(str)
_NUMBER = Codec(read_number)
_SECONDS = Codec(lambda text: parse_duration(text).total_seconds(), _write_seconds)
_TEXT_OR_JSON = Codec(_read_text_or_json, _write_text_or_json)
_ENV = Codec(partial(_read_pairs, "="), partial(_write_pairs, "="))

_JOB = {
    **dict.fromkeys(("name", "schedule", "tz", "overlap", "catch_up", "pool"), _WORD),
    **dict.fromkeys(("max_retries", "priority"), _NUMBER),
    **dict.fromkeys(("timeout_s", "retry_backoff_s", "grace_s"), _SECONDS),
    **dict.fromkeys(("expires_after_s", "jitter_s"), _SECONDS),
    "description": _TEXT,
    "args": Codec(_read_json, _write_json),
}
_TARGETS = {
    "http": {
        **dict.fromkeys(("url", "method"), _WORD),
        "headers": Codec(partial(_read_pairs, ": "), partial(_write_pairs, ": ")),
        "body": _TEXT_OR_JSON,
    },
    "container": {
        **dict.fromkeys(("image", "pull", "registry_secret"), _WORD),
        **dict.fromkeys(("entrypoint", "command"), _TEXT_OR_JSON),
        **dict.fromkeys(("memory_mb", "cpus"), _NUMBER),
        "env": _ENV,
    },
    "command": {"command": _TEXT_OR_JSON, "env": _ENV, "stdin": _TEXT},
}


def texts_of(definition: Mapping[str, Any]) -> dict[str, str]:
    kind = definition["target"]["type"]
    texts = {"timing": "schedule" if definition["schedule"] else "once", "type": kind}
    for prefix, codecs, values in (
        ("", _JOB, definition),
        (f"{kind}.", _TARGETS[kind], definition["target"]),
    ):
        for name, codec in codecs.items():
            if values[name] is not None:
                texts[prefix + name] = codec.write(values[name])
    for name in TIMES:
        if definition[name]:
            texts[name] = _write_time(definition[name], definition["tz"])
    return texts


def spec_of(texts: Texts, now: datetime, old: Mapping[str, Any] | None = None) -> JobSpec:
    """What the form asks for. A field whose text is as it was keeps its `old` value exactly."""
    kind = texts.get("type", "http")
    if kind not in _TARGETS:
        raise FormProblems({"type": "must be http, container or command"})
    old_texts = texts_of(old) if old else {}
    found: dict[str, str] = {}

    def read(prefix: str, codecs: Mapping[str, Codec], kept: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for name, codec in codecs.items():
            text = _as_sent(texts.get(prefix + name, ""))
            old_text = old_texts.get(prefix + name)
            try:
                if name in kept and old_text is not None and text == _as_sent(visible(old_text)):
                    values[name] = kept[name]
                elif text.strip():
                    values[name] = codec.read(text)
            except Invalid as error:
                found[error.field or prefix + name] = str(error)
        return values

    data = read("", _JOB, old or {})
    time = Codec(lambda text: parse_instant(text, data.get("tz", "UTC"), now=now))
    data |= read("", dict.fromkeys(TIMES, time), {})
    data["target"] = {"type": kind} | read(f"{kind}.", _TARGETS[kind], old["target"] if old else {})
    wanted, other = (
        ("run_at", "schedule") if texts.get("timing") == "once" else ("schedule", "run_at")
    )
    data.pop(other, None)
    found.pop(other, None)
    if wanted not in data:
        found.setdefault(wanted, "is required")
    try:
        spec = JobSpec.model_validate(data)
    except ValidationError as error:
        for problem in problems(error):
            if (name := field_of(problem.field, kind)) != other:
                found.setdefault(name, problem.message)
    if found:
        raise FormProblems(found)
    return spec


def field_of(path: str, kind: str) -> str:
    """The form's name for a field that an error names, such as `target.env.HOME`."""
    first, *rest = path.split(".")
    if first != "target":
        return first
    return f"{kind}.{rest[0]}" if rest and rest[0] != "type" else "type"


def _as_sent(text: str) -> str:
    """A browser sends every kind of line break as CRLF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _write_time(instant: datetime, tz: str) -> str:
    try:
        zone = find_zone(tz)
    except Invalid:  # the zone is gone, and this form is where that gets mended
        return str(instant)
    wall = wall_time(instant, zone)
    first, second = readings(wall, zone)
    return str(wall if first == second else instant.astimezone(zone))
