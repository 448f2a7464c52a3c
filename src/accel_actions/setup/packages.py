"""From the package inputs to the installer's arguments."""

from __future__ import annotations

import glob
import os
from typing import Sequence

from accel_actions import frameworks
from accel_actions.environments.package_lines import arguments_from, split_wheel
from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.system.interpreter import Interpreter


def package_arguments(requirements: Sequence[str], packages: Sequence[str], accelerator: str) -> list[str]:
    def filled(lines: Sequence[str]) -> list[str]:
        return [line.replace("{accelerator}", accelerator) for line in lines]

    names = [name for name in arguments_from(filled(requirements), "requirements") if name != "-r"]
    files = [file for name in names for file in _requirement_files(name)]
    return [*(f"--requirement={file}" for file in files), *arguments_from(filled(packages), "packages")]


def _requirement_files(name: str) -> list[str]:
    files = [name] if "://" in name or os.path.exists(name) else sorted(glob.glob(os.path.expanduser(name)))
    if not files:
        raise BadInput("requirements", f"there is no file {name} in {os.getcwd()}", "files that are checked out by now")
    return files


def with_wheels_chosen(arguments: Sequence[str], job: Job, python: Interpreter, reporter: Reporter) -> list[str]:
    """Replaces each glob of wheels by the best wheel of each project that it matches."""
    wheels = {argument: split_wheel(argument) for argument in arguments if not argument.startswith("-")}
    globs = {argument: wheel for argument, wheel in wheels.items() if wheel and not os.path.exists(wheel[0])}
    if not globs:
        return list(arguments)
    from accel_actions.wheels.local import choose_local

    chosen = choose_local([pattern for pattern, _ in globs.values()], job, python, reporter)
    files = {argument: [f"{file}{extras}" for file in chosen[pattern]] for argument, (pattern, extras) in globs.items()}
    return [replacement for argument in arguments for replacement in files.get(argument, [argument])]


def warn_of_hidden_frameworks(before: Interpreter | None, after: Interpreter, reporter: Reporter) -> None:
    hidden = [name for name in frameworks.in_use((), Job({}), before) if name not in after.modules]
    if before and hidden:
        reporter.warning(
            f"The new environment hides {' and '.join(hidden)}, installed in {before.prefix}. "
            "Set environment to current to keep using that Python."
        )
