"""Keeping secrets out of what a target gives back, in one pass however many there are.

The search is for the first `_HEAD` bytes of each secret, which keeps it small. From such a head
on, the output is masked for as long as it goes on like a secret.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from threading import Lock
from typing import NamedTuple
from urllib.parse import quote

from cachetools import LRUCache, cached

from tickwell.targets.search import search_for

MASK = b"***"

_HEAD = 64
_LONG = 1024
# Matches that overlap are followed side by side: so many in all, and so many from the same head.
_FOLLOWED, _FOLLOWED_ALIKE = 16, 4
_CACHED_BYTES = 64 << 20
_BYTES_PER_STATE = 32


def mask(data: bytes, secrets: Mapping[str, str]) -> bytes:
    return Masker(secrets).feed(data, last=True) if secrets else data


def mask_text(text: str, secrets: Mapping[str, str]) -> str:
    return mask(text.encode(errors="replace"), secrets).decode(errors="replace")


class Masker:
    """Masks a stream, with the same result however the stream is cut into chunks.

    Only an ending that could be the start of a secret is held back for the next chunk. The first
    masker for a set of secrets builds their index, which the next ones share.
    """

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._index = _index_of(tuple(secrets.values()))
        self._held = b""
        self._hidden = 0  # So many of the held bytes lie under a mask that has already gone out.
        self._begun: list[bytes] = []  # Of each long match that may go on, the part before those.

    def feed(self, chunk: bytes, *, last: bool = False) -> bytes:
        """What can be shown so far. With `last`, nothing is held back."""
        index, data = self._index, self._held + chunk
        settled = len(data) if last else index.start_of_possible_head(data)
        followed = [
            _Match((begun + data)[:_HEAD], begun, 0, index.reach(begun + data) - len(begun))
            for begun in self._begun
        ]
        done = max([self._hidden, *(each.end for each in followed)])
        pieces = []
        for start, end in index.heads_in(data):
            if start >= settled:
                break
            if end - start == _HEAD:
                head, followed = data[start:end], [each for each in followed if each.end > start]
                alike = [each.head for each in followed].count(head)
                if alike < _FOLLOWED_ALIKE and len(followed) < _FOLLOWED:
                    end = start + index.reach(data[start : start + index.longest])
                    followed.append(_Match(head, b"", start, end))
            if start >= done:  # Secrets that overlap share one mask, so that no part shows.
                pieces += [data[done:start], MASK]
            done = max(done, end)
        pieces.append(data[done:settled])
        self._held, self._hidden = data[settled:], max(0, done - settled)
        self._begun = [m.before + data[m.start : settled] for m in followed if m.end >= settled]
        return b"".join(pieces)


class _Match(NamedTuple):
    head: bytes
    before: bytes
    """What of it came in earlier chunks."""
    start: int
    end: int


class _Index:
    def __init__(self, values: tuple[str, ...]) -> None:
        self._spellings = sorted({each for value in values for each in _spellings_of(value)})
        self._heads = sorted({each[:_HEAD] for each in self._spellings})
        self._search = search_for(self._heads)
        self._initials = {head[0] for head in self._heads}
        self.longest = max(map(len, self._spellings), default=0)
        size = sum(map(len, self._spellings)) + _BYTES_PER_STATE * sum(map(len, self._heads))
        self.size = min(size + 4096, _CACHED_BYTES)  # The cache would not keep a larger one.

    def heads_in(self, data: bytes) -> list[tuple[int, int]]:
        """From each place at which one starts, the longest; in order."""
        return sorted(dict(self._search(data)).items())

    def start_of_possible_head(self, data: bytes) -> int:
        heads = self._heads
        for start in range(max(0, len(data) - min(_HEAD, self.longest) + 1), len(data)):
            if data[start] not in self._initials:
                continue
            ending = data[start:]
            place = bisect_left(heads, ending + b"\0")
            if place < len(heads) and heads[place].startswith(ending):
                return start
        return len(data)

    def reach(self, text: bytes) -> int:
        """For how many bytes the text starts like some secret."""
        place = bisect_left(self._spellings, text)
        neighbours = self._spellings[max(0, place - 1) : place + 1]
        return max(_common_length(text, each) for each in neighbours)


@cached(LRUCache(_CACHED_BYTES, getsizeof=lambda index: index.size), lock=Lock())
def _index_of(values: tuple[str, ...]) -> _Index:
    return _Index(values)


def _common_length(one: bytes, other: bytes) -> int:
    length, step, view = 0, 1 << len(other).bit_length(), memoryview(other)
    while step := step // 2:
        if length + step <= len(other) and one.startswith(view[length : length + step], length):
            length += step
    return length


def _spellings_of(value: str) -> Iterator[bytes]:
    """A value as programs commonly print it: plain, in a URL, or in JSON."""
    # A value read from a file often ends in a newline.
    forms = {value.strip(), value} if len(value) <= _LONG else {value.strip()}
    for form in forms if value.strip() else ():
        in_url = quote(form, safe="")
        for text in {
            *(form, in_url, in_url.replace("%2F", "/"), in_url.replace("%20", "+")),
            *(json.dumps(form)[1:-1], json.dumps(form, ensure_ascii=False)[1:-1]),
        }:
            yield (spelling := text.encode())
            # Among many repeats of its head, the true start may be one that is not followed.
            if (repeat := spelling.rfind(spelling[:_HEAD])) > 0:
                yield spelling[repeat + 1 :]
