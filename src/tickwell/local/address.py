"""Where the API listens."""

import asyncio
import errno
import socket
from dataclasses import dataclass

from tickwell.model.errors import Misconfigured

_WILDCARDS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @property
    def url(self) -> str:
        """How a client on this machine reaches it."""
        host = self._reachable_host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def _reachable_host(self) -> str:
        return _WILDCARDS.get(self.host, self.host)

    async def answers(self) -> bool:
        try:
            _, writer = await asyncio.open_connection(self._reachable_host, self.port)
        except OSError:
            return False
        writer.close()
        return True

    def check_free(self) -> None:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server((self.host, self.port), family=family).close()
        except (OSError, TypeError) as error:
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                raise Misconfigured(
                    f"Port {self.port} of {self.host} is in use. "
                    "Stop what listens there, or choose another with --port"
                ) from None
            raise Misconfigured(
                f"Cannot listen on port {self.port} of {self.host}: {error}. "
                "Check --host and --port"
            ) from None
