"""The API reference. Like the OpenAPI document that it shows, it needs no token."""

from fastapi import APIRouter, Request, Response

from tickwell.console.reference import read_reference
from tickwell.console.templating import render

router = APIRouter()


@router.get("/docs")
async def reference(request: Request) -> Response:
    return render("reference.html", reference=read_reference(request.app.state.api.openapi()))
