"""Installs the wheels that fetch-wheels downloaded."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.setup.environment import Environment, Environments, Wanted
from accel_actions.setup.packages import warn_of_hidden_frameworks
from accel_actions.system.cache import Cache
from accel_actions.system.interpreter import Interpreter


def install_fetched(
    files: Sequence[Path], job: Job, python: Interpreter, python_was_named: bool, cache_dir: str, reporter: Reporter
) -> None:
    environments = Environments(job, python, Cache(cache_dir), reporter)
    wanted = Wanted(python_version=python.version, key=sorted(file.name.split("-")[0] for file in files))
    environment = Environment(python) if python_was_named else environments.enter(wanted)
    filled = environment.install(environments.installer(job), [str(file) for file in files])
    warn_of_hidden_frameworks(python, filled, reporter)
