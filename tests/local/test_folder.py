import os

import pytest

from tickwell.local.folder import DataFolder
from tickwell.model.errors import Misconfigured


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can take another user's folder")
def test_root_leaves_the_folder_of_another_user_alone(tmp_path):
    (tmp_path / "lock").touch()
    os.chown(tmp_path / "lock", 1234, 1234)

    with pytest.raises(Misconfigured, match="id 1234"), DataFolder(tmp_path).lock():
        pass
