"""What a route can ask for, as the annotation of a parameter.

The service checks the caller's role again. Checking here too refuses a caller before their input
is looked at.
"""

import re
from typing import Annotated

from fastapi import Depends, Header, Request

from tickwell.model.errors import Stale
from tickwell.model.spec import IdempotencyKey
from tickwell.service.caller import Caller
from tickwell.service.context import Context

_ETAG = re.compile(r'(?:W/)?"?([0-9]{1,9})"?')


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _reader(request: Request) -> Caller:
    caller = await _caller(request)
    caller.require_reader()
    return caller


async def _editor(request: Request) -> Caller:
    caller = await _caller(request)
    caller.require_editor()
    return caller


async def _admin(request: Request) -> Caller:
    caller = await _caller(request)
    caller.require_admin()
    return caller


async def _version(
    if_match: Annotated[
        str | None, Header(alias="If-Match", description="Only if the job still has this ETag.")
    ] = None,
) -> int | None:
    if if_match is None or if_match == "*":
        return None
    if not (match := _ETAG.fullmatch(if_match)):
        raise Stale('If-Match is not the job\'s ETag, which looks like "3"; read the job again')
    return int(match[1])


AppContext = Annotated[Context, Depends(_context)]
AnyCaller = Annotated[Caller, Depends(_caller)]
Reader = Annotated[Caller, Depends(_reader)]
Editor = Annotated[Caller, Depends(_editor)]
Admin = Annotated[Caller, Depends(_admin)]
IfMatch = Annotated[int | None, Depends(_version)]
KeyHeader = Annotated[
    IdempotencyKey | None,
    Header(alias="Idempotency-Key", description="For 24 hours, a repeat makes nothing new."),
]
