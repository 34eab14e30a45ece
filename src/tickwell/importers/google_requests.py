"""A Cloud Scheduler `httpTarget` as our HTTP target, so that the receiver gets the same request."""

import base64
import re
from typing import Any

from tickwell.importers.losses import Losses
from tickwell.importers.manifest import Part
from tickwell.importers.passwords import holds_password, inline_warning, password_warning
from tickwell.model.errors import Invalid
from tickwell.model.problems import parse_spec

_METHODS = {name: name for name in ("POST", "GET", "HEAD", "PUT", "DELETE", "PATCH", "OPTIONS")}
_SET_BY_GOOGLE = re.compile("host|content-length|x-(google-|appengine-|cloudscheduler).*")
_BEHIND_IAM = re.compile(r"https://[^/]*\.(run\.app|cloudfunctions\.net)([/:?]|$)", re.IGNORECASE)


class NotText(Exception):
    """A job's body is text."""


def http_target(theirs: Part, losses: Losses) -> dict[str, Any]:
    url = theirs.text("uri", required=True)
    method = theirs.choice("httpMethod", _METHODS | {"HTTP_METHOD_UNSPECIFIED": "POST"}) or "POST"
    body, headers = _body(theirs), _headers(theirs, losses)
    if body and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/octet-stream"
    target: dict[str, Any] = {"type": "http", "url": url, "method": method}
    if headers:
        target["headers"] = headers
    if body or method not in ("GET", "HEAD"):
        target["body"] = body  # Left out, it would be the run's facts.
    for key, text in (("uri", url), ("body", body)):
        if holds_password(text):
            warning = inline_warning(f"the {key}", through_env=False)
            losses.notes.append((theirs.line_of(key), warning))
    target |= _auth(theirs, url, losses)
    losses.add_unread(theirs)
    return target


def _body(theirs: Part) -> str:
    """As in any protobuf's JSON, base64 of either alphabet, with or without its padding."""
    encoded = "".join(theirs.text("body").split()).rstrip("=")
    try:
        standard = encoded.replace("-", "+").replace("_", "/")
        data = base64.b64decode(standard + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        theirs.refuse("body", "must be base64, as gcloud prints it")
        return ""
    text = data.decode(errors="ignore").replace("\0", "")
    if text.encode() != data:
        raise NotText
    return text


def _headers(theirs: Part, losses: Losses) -> dict[str, str]:
    given, headers = theirs.part("headers"), {}
    has_token = any(theirs.node.get(key).fields for key in ("oidcToken", "oauthToken"))
    for name, node in given.node.fields.items():
        value = given.text(name)
        if _SET_BY_GOOGLE.fullmatch(name.lower()) or value == "Google-Cloud-Scheduler":
            continue
        if has_token and name.lower() == "authorization":
            losses.notes.append((node.line, f"{name} is not carried over: the token replaced it"))
        elif refusal := _refusal_of(name, value):
            losses.needed.append((node.line, f"the header {name[:60]} ({refusal})"))
        else:
            headers[name] = value
            if warning := password_warning(name, value):
                losses.notes.append((node.line, warning))
    return headers


def _refusal_of(name: str, value: str) -> str | None:
    target = {"type": "http", "url": "https://example.com", "headers": {name: value}}
    try:
        parse_spec({"schedule": "@daily", "target": target})
    except Invalid as error:
        return str(error).removeprefix("target.headers: ").removesuffix(": remove it")
    return None


def _auth(theirs: Part, url: str, losses: Losses) -> dict[str, Any]:
    oauth, oidc = theirs.part("oauthToken"), theirs.part("oidcToken")
    if oauth.node.fields:
        lost = (
            f"the OAuth token of {oauth.text('serviceAccountEmail')}, which only Google can issue"
        )
        losses.needed.append((oauth.node.line, lost))
    if not oidc.node.fields:
        return {}
    audience = oidc.text("audience") or url
    trust = (
        "the identity token now comes from Tickwell, not from Google as "
        f"{oidc.text('serviceAccountEmail')}. The receiver must trust the issuer "
        "TICKWELL_PUBLIC_URL, whose keys are found through /.well-known/openid-configuration, "
        "and check that aud is as before and that sub starts with team:TEAM:job:"
    )
    if _BEHIND_IAM.match(url):
        trust += (
            ". Google's own invoker check takes only Google's tokens, "
            "so check it in the service or in a gateway before it"
        )
    losses.notes.append((oidc.node.line, trust))
    losses.add_unread(oidc)
    return {"auth": {"type": "oidc", "audience": audience}}
