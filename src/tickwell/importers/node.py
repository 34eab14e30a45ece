"""A YAML or JSON value that knows its line, and whose type its reader may choose.

YAML's traps come from guessing a type by spelling alone. Here a scalar stays text until someone who
knows the field asks for it, so a job can be named `no` and a version can be `1.10`.
"""

import re
from dataclasses import dataclass
from typing import Any

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?P<real>(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)\Z")

_NULLS = {"", "~", "null", "Null", "NULL"}
_TRUTHS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_DIGITS = 4000  # Python refuses to convert many more.


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    """Of a mapping's value, the line of its key."""
    bare: bool = False
    """A scalar without quotes."""

    @property
    def is_null(self) -> bool:
        return self.bare and self.value in _NULLS

    @property
    def items(self) -> "list[Node]":
        return self.value if isinstance(self.value, list) else []

    @property
    def fields(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    def get(self, name: str) -> "Node":
        """A field, in any letter case. One that is absent is null, on this node's line."""
        if found := self.fields.get(name):
            return found
        matches = (node for key, node in self.fields.items() if key.lower() == name.lower())
        return next(matches, Node("", self.line, bare=True))

    def line_of(self, dotted: str) -> int:
        """The line of a field such as `target.env.HOME`, or of the nearest thing around it."""
        node = self
        for part in dotted.split("."):
            is_index = part.isdecimal() and int(part) < len(node.items)
            node = node.items[int(part)] if is_index else node.get(part)
        return node.line

    def as_json(self) -> Any:
        """Only what JSON spells so is a number or a boolean: not `no`, `007` or `1:30`."""
        if isinstance(self.value, list):
            return [item.as_json() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.as_json() for key, item in self.value.items()}
        if not self.bare:
            return self.value
        if number := NUMBER.match(self.value):
            is_real = number["real"] or len(self.value) > _MAX_DIGITS
            return float(self.value) if is_real else int(self.value)
        return None if self.is_null else _TRUTHS.get(self.value, self.value)

    def as_text(self) -> Any:
        """Every scalar but null as it was written."""
        if isinstance(self.value, list):
            return [item.value if item.bare else item.as_text() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.as_text() for key, item in self.value.items()}
        return None if self.is_null else self.value

    def as_switch(self) -> Any:
        """A boolean, which may also be written yes, no, on or off."""
        if isinstance(self.value, str) and self.value.lower() in _SWITCHES:
            return _SWITCHES[self.value.lower()]
        return self.as_json()
