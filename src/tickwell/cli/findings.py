"""Telling the user what was found wrong in their files."""

import sys
from collections.abc import Sequence

from tickwell.importers.source import Source
from tickwell.model.errors import Invalid


def report_findings(sources: Sequence[Source], *, consequence: str) -> None:
    """Print every warning and error by line, and stop if there is an error."""
    for source in sources:
        for finding in source.report():
            print(finding, file=sys.stderr)
    if errors := sum(len(source.errors) for source in sources):
        raise Invalid(f"{errors:,} error{'s' if errors > 1 else ''}, so {consequence}")
