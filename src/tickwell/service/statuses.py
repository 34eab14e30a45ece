"""The HTTP status of each kind of refusal."""

from tickwell.model import errors
from tickwell.service.caller import Unauthenticated

_STATUSES = {
    Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Stale: 412,
    errors.Invalid: 422,
    errors.OverLimit: 429,
    errors.Unavailable: 503,
}


def status_of(error: errors.TickwellError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
