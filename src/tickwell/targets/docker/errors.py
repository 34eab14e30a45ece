"""The engine's failures, in words fit for an attempt's error."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiodocker import DockerError
from aiohttp import ClientError

from tickwell.targets.process import ProcessFailed

ANSWER_S = 30


@asynccontextmanager
async def asking_engine(
    to: str, *, within_s: float | None = ANSWER_S, ignore: tuple[int, ...] = ()
) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(within_s):
            yield
    except DockerError as error:
        if error.status not in ignore:
            raise ProcessFailed(f"cannot {to}: {error.message}") from None
    except TimeoutError:
        raise ProcessFailed(f"cannot {to}: the Docker engine does not answer") from None
    except (ClientError, OSError) as error:
        raise ProcessFailed(f"cannot {to}: lost the Docker engine ({error})") from None
