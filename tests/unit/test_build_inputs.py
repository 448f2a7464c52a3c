import sys

import pytest

from accel_actions.environments.build_inputs import build_inputs
from accel_actions.environments.request import Request
from accel_actions.job import Job
from accel_actions.system.interpreter import inspect
from tests.support.machine import write

PYTHON = inspect(sys.executable, Job())


def inputs(folder, **variables):
    return build_inputs(Job({"GITHUB_WORKSPACE": str(folder), **variables}), PYTHON, Request(), folder / "cache")


@pytest.mark.parametrize(
    ("name", "one", "other", "counts"),
    [
        ("CUDA_VISIBLE_DEVICES", "0", "3,4", False),
        ("CUDA_VISIBLE_DEVICES", "0", "", True),
        ("REDIS_PORT", "tcp://10.0.0.1:1", "tcp://10.0.0.2:1", False),
        ("WITH_SERIAL_PORT", "0", "1", True),
    ],
)
def test_which_changes_count(tmp_path, name, one, other, counts):
    assert (inputs(tmp_path, **{name: one}) != inputs(tmp_path, **{name: other})) == counts


def test_a_folder_of_the_workspace_counts_by_its_contents(tmp_path):
    found = []
    for runner, text in {"a": "one", "b": "one", "c": "two"}.items():
        write(tmp_path / runner / "headers/x.h", text)
        found.append(inputs(tmp_path / runner, CFLAGS=f"-O2 -I{tmp_path}/{runner}/headers"))
    assert found[0] == found[1] != found[2]
