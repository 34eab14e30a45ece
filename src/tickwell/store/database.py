"""Connections to one PostgreSQL database, through failovers and poolers."""

import asyncio
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast

import asyncpg

from tickwell.model.errors import Misconfigured, Unavailable

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

T = TypeVar("T")

TIMEOUT_S = 10
"""How long one use of a connection may take. A frozen server shows in no other way."""

_CONNECT_TIMEOUT_S = 3
_DEADLOCK_TRIES = 5

# A process that freezes inside a transaction must not keep its locks.
_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'"

# The queue is empty when its statistics are taken and full at midnight. These settings keep the
# planner on the indexes whatever it believes. A pooler refuses them; there they are the role's.
_SESSION_SETTINGS = {
    "application_name": "tickwell",
    "jit": "off",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "plan_cache_mode": "force_custom_plan",
}

_SERVER_AWAY = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.InternalClientError,
)
_REFUSED = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InsufficientPrivilegeError,
)
_URL = re.compile(r"(postgres(?:ql)?://(?:[^/?]*@)?)([^/?]*)(.*)", re.DOTALL)


class Database:
    def __init__(self, url: str, name: str = "home") -> None:
        if not (parts := _URL.fullmatch(url)):
            raise Misconfigured("a database URL looks like postgresql://user:password@host/name")
        self.name = name
        self.url = url
        # One URL for each host, so that a frozen one cannot use up the others' time.
        self._host_urls = [parts[1] + host + parts[3] for host in parts[2].split(",")]
        self._behind_pooler: bool | None = None
        self._pool = asyncpg.create_pool(
            min_size=0, max_size=10, connect=self._connect, reset=_keep_as_is
        )

    async def __aenter__(self) -> Self:
        """Connects to nothing yet."""
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def connection(self, timeout_s: float | None = TIMEOUT_S) -> AsyncIterator[Connection]:
        """Each statement commits by itself. Raises Unavailable when the server is away."""
        try:
            async with asyncio.timeout(timeout_s):
                proxy = await self._pool.acquire()
                try:
                    yield cast(Connection, proxy)
                except (asyncio.CancelledError, *_SERVER_AWAY):
                    # Giving it back would wait for a server that may never answer.
                    if not _is_gone(proxy):
                        proxy.terminate()
                    raise
                except asyncpg.InterfaceError as error:
                    if _is_gone(proxy):
                        raise ConnectionError("the connection was closed") from error
                    raise
                finally:
                    await self._pool.release(proxy)
        except _SERVER_AWAY as error:
            await self._pool.expire_connections()
            cause = str(error) or "no answer in time"
            raise Unavailable(f"the database {self.name!r} is not available: {cause}") from error

    async def run(self, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Call `work(connection, *args)`, again if it loses a deadlock."""
        for _ in range(_DEADLOCK_TRIES):
            try:
                async with self.connection() as connection:
                    return await work(connection, *args)
            except asyncpg.DeadlockDetectedError:
                await asyncio.sleep(random.uniform(0, 0.05))
        raise Unavailable(f"the database {self.name!r} is too busy with these rows; try again")

    async def transact(self, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Like `run`, in one transaction. It may have committed even if this raises Unavailable."""

        async def wrapped(connection: Connection) -> T:
            async with transaction(connection):
                return await work(connection, *args)

        return await self.run(wrapped)

    async def _connect(self, *_: Any, **__: Any) -> Connection:
        problem: Exception | None = None
        for url in list(self._host_urls):
            try:
                return await self._connect_to(url)
            except _REFUSED as error:
                raise Misconfigured(f"the database {self.name!r} refused us: {error}") from None
            except (*_SERVER_AWAY, asyncpg.TargetServerAttributeNotMatched) as error:
                problem = error
                self._host_urls.remove(url)
                self._host_urls.append(url)
            except ValueError:
                # The library's message may quote the password.
                raise Misconfigured(f"the URL of the database {self.name!r} is wrong") from None
        raise ConnectionError(str(problem) or "no answer in time")

    async def _connect_to(self, url: str) -> Connection:
        options: dict[str, Any] = {"timeout": _CONNECT_TIMEOUT_S}
        if len(self._host_urls) > 1:
            options["target_session_attrs"] = "read-write"
        if self._behind_pooler is not False:
            connection: Connection = await asyncpg.connect(url, statement_cache_size=0, **options)
            # A pooler makes up the process id that it tells its clients.
            pid = await connection.fetchval("SELECT pg_backend_pid()", timeout=_CONNECT_TIMEOUT_S)
            self._behind_pooler = pid != connection.get_server_pid()
            if self._behind_pooler:
                return connection
            await connection.close(timeout=_CONNECT_TIMEOUT_S)
        connection = await asyncpg.connect(url, server_settings=_SESSION_SETTINGS, **options)
        return connection


@asynccontextmanager
async def transaction(connection: Connection) -> AsyncIterator[None]:
    await connection.execute(_BEGIN)
    try:
        yield
    except Exception as error:
        if not isinstance(error, _SERVER_AWAY):
            await connection.execute("ROLLBACK")
        raise
    await connection.execute("COMMIT")


async def read_clock(connection: Connection) -> datetime:
    now: datetime = await connection.fetchval("SELECT tickwell.now()")
    return now


def columns(rows: Iterable[Iterable[Any]]) -> list[Sequence[Any]]:
    """Rows turned into one array for each column, as `unnest` takes them."""
    return list(zip(*rows, strict=True))


def _is_gone(proxy: Any) -> bool:
    try:
        return bool(proxy.is_closed())
    except asyncpg.InterfaceError:  # the pool has already taken the dead connection back
        return True


async def _keep_as_is(_: Any) -> None:
    """We keep no session state, so there is nothing to reset, and a round trip is saved."""
