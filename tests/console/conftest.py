import pytest

from tests.support.api import open_api
from tests.support.console import sign_in


@pytest.fixture
async def api(settings):
    async with open_api(settings) as opened:
        yield opened


@pytest.fixture
async def admin(api):
    """Starts in the team `default`, which is also the one that `world` drives."""
    return await sign_in(api, api.admin)
