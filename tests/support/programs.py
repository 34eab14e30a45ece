"""Optional programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

_TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


def require(name):
    """The program's path. Without it the test skips, or fails in CI."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", str(_TOOLS)])
    if path := shutil.which(name, path=search):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not installed, and CI must run every test")
    pytest.skip(f"{name} is not installed")
