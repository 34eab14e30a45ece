"""Nodes from a parser's events, within bounds: no recursion, and aliases counted as if expanded."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import yaml

from tickwell.importers.node import Node
from tickwell.importers.source import MAX_BYTES, NOT_UTF8, Source

MAX_DEPTH = 64
MAX_EXPANDED = 5 * MAX_BYTES
_NODE_COST = 8
_HARMLESS_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")
}

Event = tuple[yaml.Event, int]
"""With its line."""


class Unreadable(Exception):
    """Reading cannot go on past this line."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read yet."""

    is_mapping: bool
    line: int
    anchor: str | None
    size_before: int
    children: list[Node] = field(default_factory=list)
    depth: int = 0


class TreeBuilder:
    def __init__(self, source: Source) -> None:
        self.errors: list[tuple[int, str]] = []
        self._source = source
        self._open = [_Open(is_mapping=False, line=1, anchor=None, size_before=0)]
        self._anchors: dict[str | None, tuple[Node, int, int]] = {}
        self._size = 0

    def build(self, events: Iterable[Event]) -> list[Node]:
        """The documents that are not empty."""
        for event, line in events:
            if isinstance(event, yaml.ScalarEvent):
                self._scalar(event, line)
            elif isinstance(event, yaml.CollectionStartEvent):
                self._start(event, line)
            elif isinstance(event, yaml.CollectionEndEvent):
                self._end()
            elif isinstance(event, yaml.AliasEvent):
                self._alias(event, line)
        return [document for document in self._open[0].children if not document.is_null]

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> None:
        self._check_tag(event.tag, line)
        if self._source.is_garbled(event.value):
            self.errors.append((line, NOT_UTF8))
        bare = not event.style and event.tag not in ("!", "tag:yaml.org,2002:str")
        size = _NODE_COST + len(event.value)
        self._size += size
        self._add(Node(event.value, line, bare), event.anchor, size, depth=0)

    def _start(self, event: yaml.CollectionStartEvent, line: int) -> None:
        self._check_tag(event.tag, line)
        self._check_depth(1, line)
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._open.append(_Open(is_mapping, line, event.anchor, self._size))
        self._size += _NODE_COST

    def _end(self) -> None:
        ended = self._open.pop()
        value = self._mapping(ended.children) if ended.is_mapping else ended.children
        size = self._size - ended.size_before
        self._add(Node(value, ended.line), ended.anchor, size, ended.depth + 1)

    def _alias(self, event: yaml.AliasEvent, line: int) -> None:
        if event.anchor not in self._anchors:
            raise Unreadable(line, f"the alias *{event.anchor} has no finished anchor above it")
        node, size, depth = self._anchors[event.anchor]
        self._size += size
        if self._size > MAX_EXPANDED:
            raise Unreadable(line, "its aliases expand the file past the limit of 50 MB")
        self._check_depth(depth, line)
        self._add(Node(node.value, line, node.bare), None, size, depth)

    def _add(self, node: Node, anchor: str | None, size: int, depth: int) -> None:
        if anchor:
            self._anchors[anchor] = (node, size, depth)
        parent = self._open[-1]
        parent.children.append(node)
        parent.depth = max(parent.depth, depth)

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            node.line = key.line
            if not isinstance(key.value, str):
                self.errors.append((key.line, "a key must be text; is a {{ template }} left here?"))
            elif key.bare and key.value == "<<":
                for base in node.items or [node]:
                    if not isinstance(base.value, dict):
                        self.errors.append((key.line, "<< can only merge a mapping"))
                    merged = base.fields | merged
            elif first := own.get(key.value):
                twice = f"duplicate key {key.value[:60]!r}, first on line {first.line}: keep one"
                self.errors.append((key.line, twice))
            else:
                own[key.value] = node
        return merged | own

    def _check_tag(self, tag: str | None, line: int) -> None:
        if tag not in _HARMLESS_TAGS:
            self.errors.append((line, f"the YAML tag {tag} is not supported: quote the value"))

    def _check_depth(self, more: int, line: int) -> None:
        if len(self._open) - 1 + more > MAX_DEPTH:
            raise Unreadable(line, f"nested too deep: the limit for a file is {MAX_DEPTH} levels")
