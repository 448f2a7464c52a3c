"""The install phase."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Collection, Mapping, NamedTuple, Sequence

from accel_actions.job import Job
from accel_actions.results import Result
from accel_actions.setup.call import Call
from accel_actions.system.interpreter import Interpreter

if TYPE_CHECKING:
    from accel_actions.setup.environment import Environment
    from accel_actions.setup.installation import Installation


class Installed(NamedTuple):
    python: Interpreter  # as it is afterwards
    result: Result


def install_packages(call: Call, environment: Environment, building: Job, wheels: Sequence[Path] = ()) -> Installed:
    """Installs the call's packages and the fetched wheels in one resolution."""
    from accel_actions.setup.packages import wheel_globs, with_wheels_chosen

    arguments = _arguments(call, building)
    if globs := wheel_globs(arguments):
        from accel_actions.wheels.choosing.framework import PROJECTS
        from accel_actions.wheels.local import projects_tied_to_a_framework

        tied = projects_tied_to_a_framework([pattern for pattern, _ in globs.values()])
        python = python_to_be(call, environment, building, PROJECTS, tied) if tied else environment.python
        arguments = with_wheels_chosen(arguments, building, python, call.reporter)
    return Installed(*_installation(call, environment, building, [*arguments, *map(str, wheels)]).run())


def python_to_be(
    call: Call,
    environment: Environment,
    building: Job,
    projects: Collection[str],
    without: Mapping[str, Collection[str]],
) -> Interpreter:
    """The Python with a `path` that shows those of `projects` (patterns) that the call is about to install.

    `without` are the projects that have yet to be chosen. If the rest cannot be resolved, the install will say why.
    """
    from accel_actions.setup.packages import wheel_globs, with_wheels_chosen
    from accel_actions.wheels.local import frameworks_among

    arguments = _arguments(call, building)
    globs = wheel_globs(arguments)
    waiting = [name for name, (pattern, _) in globs.items() if frameworks_among(pattern) <= set(without)]
    arguments = [argument for argument in arguments if argument not in waiting]
    if len(waiting) < len(globs):
        arguments = with_wheels_chosen(arguments, building, environment.python, call.reporter)
    return _installation(call, environment, building, arguments).preview(projects, without)


def _arguments(call: Call, building: Job) -> list[str]:
    from accel_actions.setup.packages import package_arguments

    options = call.options
    return package_arguments(options.requirements, options.packages, options.install_args, building.state)


def _installation(call: Call, environment: Environment, building: Job, arguments: Sequence[str]) -> Installation:
    from accel_actions.setup.installation import Installation
    from accel_actions.setup.packages import filled

    index = filled(call.options.framework_index, building.state, "framework-index")
    return Installation(environment, building, call.vendor, arguments, call.options.installer, index)
