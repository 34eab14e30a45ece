"""Text, numbers and JSON that are safe to store and to hand on, as pydantic types."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field
from pydantic_core import to_json

from tickwell.model.errors import Invalid

MAX_DEPTH = 32

CLOSED = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)
"""For input: a misspelt field is refused, and a value, which may be a secret, is never echoed."""

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029]")


def check_text(text: str) -> str:
    """Refuse what PostgreSQL, UTF-8 or a process's arguments cannot hold."""
    if found := _UNSTORABLE.search(text):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate, which is not Unicode"
        raise Invalid(f"contains {what} (U+{ord(found[0]):04X}): remove it")
    return text


def check_line(text: str) -> str:
    if found := _CONTROL.search(check_text(text)):
        raise Invalid(f"contains a line break or control character ({found[0]!r}): remove it")
    return text


def check_json(value: Any, max_bytes: int) -> Any:
    """Refuse anything but JSON of a bounded size and depth."""
    if value is None:
        return None
    _check_nested(value, MAX_DEPTH)
    size = len(to_json(value))
    if size > max_bytes:
        raise Invalid(f"is {size:,} bytes as JSON, and the limit is {max_bytes // 1024:,} kB")
    return value


def _check_nested(value: Any, levels_left: int) -> None:
    if isinstance(value, str):
        check_text(value)
    elif isinstance(value, dict | list):
        if not levels_left:
            raise Invalid(f"is nested too deep: the limit is {MAX_DEPTH} levels")
        for item in value:
            if isinstance(value, dict):
                if not isinstance(item, str):
                    raise Invalid(f"has the key {item!r}, but keys must be text: quote it")
                _check_nested(value[check_text(item)], levels_left - 1)
            else:
                _check_nested(item, levels_left - 1)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise Invalid("contains NaN or Infinity, which JSON does not have")
    elif value is not None and not isinstance(value, int):
        raise Invalid(f"contains a {type(value).__name__}, which JSON does not have")


def _whole(value: Any) -> Any:
    # To JSON, 5.0 is the integer 5.
    return int(value) if isinstance(value, float) and value.is_integer() else value


Text = Annotated[str, Field(strict=True), AfterValidator(check_text)]

WHOLE = BeforeValidator(_whole)
"""Lets a strict integer be written 5.0. It goes after the bounds, to keep them in the schema."""
