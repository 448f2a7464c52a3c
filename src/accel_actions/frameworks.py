"""Which frameworks a job uses."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from accel_actions.job import Job
from accel_actions.options import Kind, split_names
from accel_actions.system.interpreter import Interpreter

_COMPUTING = ("torch", "jax", "tensorflow", "paddle")
_NAMES = {
    **{name: name for name in (*_COMPUTING, "keras")},
    "pytorch": "torch",
    "tf": "tensorflow",
    "paddlepaddle": "paddle",
}


def _parse(text: str) -> tuple[str, ...]:
    names = split_names(text.lower())
    if names in (("auto",), ("none",)):
        return names
    return tuple(dict.fromkeys(_NAMES[name] for name in names))


FRAMEWORKS = Kind("a list of torch, jax, tensorflow, paddle and keras; or auto; or none", _parse, (), is_list=True)


def keras_backend(job: Job) -> str:
    """As Keras chooses it."""
    backend = job.get("KERAS_BACKEND")
    if not backend:
        backend = "tensorflow"
        with suppress(OSError, ValueError, LookupError, TypeError):
            home = job.get("KERAS_HOME") or Path(job.get("HOME") or os.path.expanduser("~"), ".keras")
            backend = json.loads(Path(home, "keras.json").read_bytes())["backend"]
    return as_backend(backend)


def as_backend(name: str) -> str:
    """Keras's backends that only use the CPU all count as numpy."""
    return name if name in _COMPUTING else "numpy"


def in_use(named: Sequence[str], job: Job, python: Interpreter | None) -> list[str]:
    """Turns `auto` and `none` into a list."""
    if named and named[0] != "auto":
        return [name for name in named if name != "none"]
    modules = python.modules if python else {}
    if job.get("KERAS_BACKEND"):
        return ["keras" if "keras" in modules else keras_backend(job)]
    installed = [name for name in _COMPUTING if name in modules]
    # Projects install tensorflow-cpu beside their real framework, for its data pipelines.
    if python and len(installed) > 1 and "tensorflow-cpu" in python.distributions:
        return [name for name in installed if name != "tensorflow"]
    return installed


def backend_of(framework: str, job: Job) -> str:
    return keras_backend(job) if framework == "keras" else framework
