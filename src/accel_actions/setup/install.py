"""The install phase."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Sequence

from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.setup.call import Call
from accel_actions.setup.packages import warn_of_hidden_frameworks, with_wheels_chosen
from accel_actions.system.interpreter import Interpreter

if TYPE_CHECKING:
    from accel_actions.setup.environment import Environment


def install_packages(call: Call, environment: Environment, building: Job, wheels: Sequence[Path] = ()) -> Interpreter:
    """Installs the call's packages and the fetched wheels in one resolution, and gives the Python as it is then."""
    from accel_actions.environments.installer import Installer
    from accel_actions.environments.package_lines import arguments_from
    from accel_actions.environments.pip_options import asks_for_packages

    python, original = environment.python, environment.original
    arguments = [*environment.pip_arguments, *call.packages, *arguments_from(call.options.install_args, "install-args")]
    known = python.distributions if environment.is_from_earlier_call else {}
    if wheels or asks_for_packages(arguments):
        arguments = [*with_wheels_chosen(arguments, building, python, call.reporter), *map(str, wheels)]
        installer = Installer(building, call.cache, call.reporter, original.prefix if original else "")
        python = environment.install(installer, arguments)
    warn_of_hidden_frameworks(original, python, call.reporter)
    _list_packages(python, known, call.reporter)
    return python


def _list_packages(python: Interpreter, known: dict[str, str], reporter: Reporter) -> None:
    new = [f"{name} {version}" for name, version in sorted(python.distributions.items()) if known.get(name) != version]
    if new:
        with reporter.group(f"Installed in {python.prefix}"):
            reporter.info("\n".join(new))
