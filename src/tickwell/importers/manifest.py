"""A part of a Kubernetes manifest that remembers what was read, so nothing is dropped unsaid."""

import re
from collections.abc import Iterator
from decimal import Decimal

from tickwell.importers.node import Node
from tickwell.importers.source import Source

_QUANTITY = re.compile(r"([0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE]([-+]?[0-9]{1,2})|([a-zA-Z]*))")
_SUFFIXES = {"": Decimal(1), "m": Decimal("0.001")}
_SUFFIXES |= {suffix: Decimal(1000) ** n for n, suffix in enumerate("kMGT", start=1)}
_SUFFIXES |= {f"{suffix}i": Decimal(1024) ** n for n, suffix in enumerate("KMGT", start=1)}


class Part:
    def __init__(self, source: Source, node: Node, name: str) -> None:
        self.source, self.node, self.name = source, node, name
        self._read: set[str] = set()
        if not node.is_null and not isinstance(node.value, dict):
            source.error(node.line, f"{name} must be a mapping")

    def take(self, key: str) -> Node:
        self._read.add(key.lower())
        return self.node.get(key)

    def part(self, key: str) -> "Part":
        return Part(self.source, self.take(key), key)

    def parts(self, key: str) -> "list[Part]":
        return [Part(self.source, item, f"an item of {key}") for item in self._items(key)]

    def text(self, key: str, *, required: bool = False) -> str:
        node = self.take(key)
        if not isinstance(node.value, str):
            self.refuse(key, "must be text")
            return ""
        text = "" if node.is_null else node.value
        if required and not text:
            self.refuse(key, f"is missing from {self.name}")
        return text

    def words(self, key: str) -> list[str]:
        words = [item.value for item in self._items(key)]
        if not all(isinstance(word, str) for word in words):
            self.refuse(key, "must be a list of strings: quote any that holds a colon")
        return [word for word in words if isinstance(word, str)]

    def number(self, key: str) -> int | None:
        if text := self.text(key):
            if re.fullmatch("[0-9]{1,18}", text):
                return int(text)
            self.refuse(key, "must be a whole number")
        return None

    def quantity(self, key: str) -> Decimal | None:
        """Such as 500m or 1.5Gi."""
        if text := self.text(key):
            if (match := _QUANTITY.fullmatch(text)) and (match[3] or "") in _SUFFIXES:
                return Decimal(match[1]).scaleb(int(match[2] or 0)) * _SUFFIXES[match[3] or ""]
            self.refuse(key, "must be a quantity such as 500m or 256Mi")
        return None

    def switch(self, key: str) -> bool:
        value = self.take(key).as_switch()
        if not isinstance(value, bool | None):
            self.refuse(key, "must be true or false")
        return value is True

    def choice(self, key: str, ours: dict[str, str]) -> str | None:
        """Our word for one of Kubernetes' words."""
        if text := self.text(key):
            if text.lower() in (lowered := {k.lower(): word for k, word in ours.items()}):
                return lowered[text.lower()]
            self.refuse(key, f"must be one of {', '.join(ours)}")
        return None

    def unread(self) -> Iterator[tuple[str, Node]]:
        """The fields that say something and that nobody asked for."""
        for key, node in self.node.fields.items():
            value = node.as_json()
            is_empty = value is False or value in (None, "", [], {})
            if key.lower() not in self._read and not is_empty:
                yield key, node

    def line_of(self, key: str) -> int:
        return self.node.get(key).line

    def refuse(self, key: str, cause: str) -> None:
        self.source.error(self.line_of(key), f"{key} {cause}")

    def _items(self, key: str) -> list[Node]:
        node = self.take(key)
        if not node.is_null and not isinstance(node.value, list):
            self.refuse(key, "must be a list")
        return node.items
