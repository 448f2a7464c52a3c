import os
import sys
import time

import pytest

from accel_actions.environments.backend import Context
from accel_actions.environments.build_inputs import build_inputs
from accel_actions.environments.request import Request
from accel_actions.environments.workbench import Workbench
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.system.cache import Cache
from accel_actions.system.interpreter import inspect
from tests.support.machine import write

PYTHON = inspect(sys.executable, Job())


@pytest.fixture
def inputs(tmp_path):
    cache = Cache(str(tmp_path / "cache"))
    workbench = Workbench(cache)

    def of(workspace, **variables):
        job = Job({"GITHUB_WORKSPACE": str(workspace), **variables})
        return build_inputs(Context(job, cache, workbench, Reporter()), PYTHON, Request())

    return of


@pytest.mark.parametrize(
    ("name", "one", "other", "counts"),
    [
        ("CUDA_VISIBLE_DEVICES", "0", "3,4", False),
        ("CUDA_VISIBLE_DEVICES", "0", "", True),
        ("REDIS_PORT", "tcp://10.0.0.1:1", "tcp://10.0.0.2:1", False),
        ("WITH_SERIAL_PORT", "0", "1", True),
    ],
)
def test_which_changes_count(tmp_path, inputs, name, one, other, counts):
    assert (inputs(tmp_path, **{name: one}) != inputs(tmp_path, **{name: other})) == counts


def test_a_folder_of_the_workspace_counts_by_its_contents(tmp_path, inputs):
    found = []
    for runner, text in {"a": "one", "b": "one", "c": "two"}.items():
        write(tmp_path / runner / "headers/x.h", text)
        found.append(inputs(tmp_path / runner, CFLAGS=f"-O2 -I{tmp_path}/{runner}/headers"))
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize(
    ("name", "value", "file", "counts"),
    [
        ("CUTLASS_PATH", "{}", "include/cutlass/gemm/kernel.h", True),
        ("CFLAGS", "-O2 -I{} -g", "Eigen/src/Core/Matrix.h", True),
        ("LDFLAGS", "-Wl,-rpath,{}/lib", "lib/libnccl.so.2", True),
        ("CMAKE_ARGS", "-DCMAKE_TOOLCHAIN_FILE={}/tool.txt", "tool.txt", True),
        ("PATH", "/usr/bin:{}/bin", "bin/protoc", True),
        ("PYTHONPATH", "{}", "codegen/emit.py", True),
        ("LIBRARY", "{}/with space", "with space/x.a", True),
        ("HF_HOME", "{}", "hub/models/weights.safetensors", False),
        ("DATA", "{}", "train/labels/x.h", False),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "{}/token", "token", False),
    ],
)
def test_files_outside_the_workspace_count_by_their_contents(tmp_path, inputs, monkeypatch, name, value, file, counts):
    monkeypatch.setattr(time, "time", lambda: 2**40)  # so that the files' hashes are remembered
    found, path = [], tmp_path / "outside" / file
    for text in ("one", "one", "two"):
        write(tmp_path / "new", text)
        os.utime(tmp_path / "new", (1e9, 1e9))
        write(path)
        os.link(path, tmp_path / f"old-{len(found)}")  # or the new file could get its inode, within one tick
        os.replace(tmp_path / "new", path)
        found.append(inputs(tmp_path / "workspace", **{name: value.format(tmp_path / "outside")}))
    assert (found[0] == found[1], found[1] != found[2]) == (True, counts)
