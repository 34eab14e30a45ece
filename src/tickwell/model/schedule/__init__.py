"""Schedules: when a job's ticks are, and how to say so."""

from tickwell.model.schedule.parse import Schedule, has_hashes, parse_schedule, seed_for
from tickwell.model.schedule.preview import Preview, preview
from tickwell.model.zones import find_zone

__all__ = [
    "Preview",
    "Schedule",
    "find_zone",
    "has_hashes",
    "parse_schedule",
    "preview",
    "seed_for",
]
