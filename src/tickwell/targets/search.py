"""Finding many strings in one pass.

Neither library has wheels for all: one lacks Python 3.15, and the other Linux on Arm.
"""

import sys
from collections.abc import Callable

Search = Callable[[bytes], list[tuple[int, int]]]
"""The start and end of every match, also of those that overlap, in the order of their ends."""

if sys.version_info >= (3, 15):
    from daachorse import DoubleArrayAhoCorasick

    def search_for(strings: list[bytes]) -> Search:
        find = DoubleArrayAhoCorasick(strings).find_overlapping
        return lambda data: [match[:2] for match in find(data)]

else:
    from ahocorasick_rs import BytesAhoCorasick, Implementation

    def search_for(strings: list[bytes]) -> Search:
        automaton = BytesAhoCorasick(strings, implementation=Implementation.ContiguousNFA)
        find = automaton.find_matches_as_indexes
        return lambda data: [match[1:] for match in find(data, overlapping=True)]
