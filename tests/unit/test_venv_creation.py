from types import SimpleNamespace

import pytest

from accel_actions.environments import venv
from accel_actions.errors import Failure
from accel_actions.job import Job
from tests.support.machine import script


def test_a_venv_that_fails_halfway_is_explained_and_removed(tmp_path):
    script(tmp_path / "python", f'mkdir -p "{tmp_path}/env/bin"; echo "its own words" >&2; exit 1')
    with pytest.raises(Failure, match=r"(?s)python-unusable.*its own words.*venv module"):
        venv.create(tmp_path / "env", SimpleNamespace(program=str(tmp_path / "python")), Job())
    assert not (tmp_path / "env").exists()
