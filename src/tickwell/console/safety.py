"""What stands between a browser and the pages: headers and cross-site checks."""

from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tickwell.model.errors import Forbidden

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if scope["path"].startswith("/static/") and message["status"] < 400:
                    headers["Cache-Control"] = "max-age=31536000"
            await send(message)

        await self._app(scope, receive, send_with_headers)


def refuse_other_sites(request: Request) -> None:
    """SameSite does not tell ports or subdomains apart, and signing in has no CSRF token yet."""
    if site := request.headers.get("sec-fetch-site"):
        ours = site in ("same-origin", "none")
    elif origin := request.headers.get("origin"):
        public_url = request.app.state.context.settings.public_url or ""
        hosts = {request.headers.get("host"), urlsplit(public_url).netloc} - {""}
        ours = origin.partition("://")[2] in hosts
    else:
        ours = True  # not a browser
    if not ours:
        raise Forbidden("this form was sent from another site, so nothing was done")


def local_path(wanted: str) -> str:
    """Where to go after signing in: never to another host, however a browser reads it."""
    plain = wanted.isascii() and wanted.isprintable() and "\\" not in wanted
    return wanted if plain and wanted.startswith("/") and not wanted.startswith("//") else "/"
