"""One-time links that sign the admin in. Making one takes the secret key, but no database."""

from uuid import UUID, uuid4

from tickwell.console.seals import Seal

LINK_LIFETIME_S = 15 * 60

_PURPOSE = "sign-in link"


def sign_in_link(base_url: str, secret_key: str) -> str:
    return f"{base_url.rstrip('/')}/sign-in?code={Seal(secret_key, _PURPOSE).close(uuid4().bytes)}"


def session_of_link(code: str, secret_key: str) -> UUID | None:
    """The id of the session that the link opens. An id can be used once, and so can the link."""
    content = Seal(secret_key, _PURPOSE).open(code, LINK_LIFETIME_S)
    return UUID(bytes=content) if content else None
