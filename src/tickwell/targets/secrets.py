"""Filling secrets into a target, and keeping them out of what the target gives back."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote as quote_url
from urllib.parse import quote_plus

from tickwell.model.errors import TickwellError

MASK = b"***"

_REFERENCE = re.compile(r"\$\{secrets\.([^{}]*)\}")


class UnknownSecret(TickwellError):
    """A target names a secret that its team does not have."""


def look_up(name: str, secrets: Mapping[str, str]) -> str:
    if name not in secrets:
        raise UnknownSecret(
            f"the team has no secret named {name[:200]!r}: add it with `tickwell secrets set`"
        )
    return secrets[name]


def fill(
    text: str, secrets: Mapping[str, str], *, quote: Callable[[str], str] | None = None
) -> str:
    """Replace each `${secrets.NAME}`. A value is never searched for further references."""

    def value(reference: re.Match[str]) -> str:
        found = look_up(reference[1], secrets)
        return quote(found) if quote else found

    return _REFERENCE.sub(value, text)


def mask(data: bytes, secrets: Mapping[str, str]) -> bytes:
    return Masker(secrets).feed(data, last=True) if secrets else data


def mask_text(text: str, secrets: Mapping[str, str]) -> str:
    return mask(text.encode(errors="replace"), secrets).decode(errors="replace")


class Masker:
    """Masks a stream, with the same result however the stream is cut into chunks.

    Only an ending that could be the start of a secret is held back for the next chunk.
    """

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._spellings = {each for value in secrets.values() for each in _spellings_of(value)}
        self._held = b""
        self._hidden = 0  # So many of the held bytes lie under a mask that has already gone out.

    def feed(self, chunk: bytes, *, last: bool = False) -> bytes:
        """What can be shown so far. With `last`, nothing is held back."""
        data = self._held + chunk
        settled = len(data) if last else self._start_of_possible_secret(data)
        pieces = []
        done = self._hidden
        for start, end in sorted(self._occurrences(data)):
            if start >= settled:
                break
            if start >= done:  # Secrets that overlap share one mask, so that no part shows.
                pieces += [data[done:start], MASK]
            done = max(done, end)
        pieces.append(data[done:settled])
        self._held, self._hidden = data[settled:], max(0, done - settled)
        return b"".join(pieces)

    def _occurrences(self, data: bytes) -> Iterator[tuple[int, int]]:
        for spelling in self._spellings:
            start = -1
            while (start := data.find(spelling, start + 1)) >= 0:
                yield start, start + len(spelling)

    def _start_of_possible_secret(self, data: bytes) -> int:
        earliest = len(data)
        for spelling in self._spellings:
            start = max(0, len(data) - len(spelling) + 1) - 1
            while (start := data.find(spelling[0], start + 1, earliest)) >= 0:
                if spelling.startswith(memoryview(data)[start:]):
                    earliest = start
        return earliest


@lru_cache(maxsize=4096)
def _spellings_of(value: str) -> frozenset[bytes]:
    """A value as programs commonly print it: plain, in a URL, or in JSON."""
    return frozenset(
        spelling.encode()
        for form in (value, value.strip())  # A value read from a file often ends in a newline.
        if form.strip()
        for spelling in (
            form,
            quote_url(form),
            quote_url(form, safe=""),
            quote_plus(form),
            json.dumps(form)[1:-1],
            json.dumps(form, ensure_ascii=False)[1:-1],
        )
    )
