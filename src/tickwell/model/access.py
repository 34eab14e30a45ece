"""Tokens and their roles."""

import hashlib
import secrets
from typing import Literal

TokenRole = Literal["viewer", "editor", "metrics"]
Role = Literal[TokenRole, "admin"]

TOKEN_PREFIX = "tw_"
"""Lets a secret scanner recognise a token that has leaked."""


def new_token() -> str:
    return TOKEN_PREFIX + secrets.token_urlsafe(32)


def new_token_id() -> str:
    return "tok_" + secrets.token_hex(8)


def token_digest(token: str) -> bytes:
    """A token is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()
