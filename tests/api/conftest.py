import pytest

from tests.support.api import open_api


@pytest.fixture
async def api(settings):
    async with open_api(settings) as opened:
        yield opened


@pytest.fixture
def admin(api):
    """Acts in the team `default`, which is also the one that `world` drives."""
    return api.admin
