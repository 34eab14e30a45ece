"""Text for a link or a cookie that only a holder of the secret key can read or make."""

import base64

from cryptography.fernet import Fernet, InvalidToken

from tickwell.crypto import derive_key


class Seal:
    """Without the padding: terminals leave a final = out of a link, and cookies quote it."""

    def __init__(self, secret_key: str, purpose: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(derive_key(secret_key, purpose)))

    def close(self, content: bytes) -> str:
        return self._fernet.encrypt(content).decode().rstrip("=")

    def open(self, sealed: str, max_age_s: int | None = None) -> bytes | None:
        padded = sealed.encode(errors="replace") + b"=" * (-len(sealed) % 4)
        try:
            return self._fernet.decrypt(padded, ttl=max_age_s)
        except InvalidToken:
            return None
