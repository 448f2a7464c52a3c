"""Making and activating a venv, and giving an environment its `python` and `pip` commands."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path
from typing import Sequence

from accel_actions.environments.installer import RUN_PIP, Installer
from accel_actions.environments.running import run_tool
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter, inspect


def create(prefix: Path, base: Interpreter, job: Job) -> None:
    # ensurepip takes seconds, and Debian leaves it out.
    command = [base.executable, "-I", "-m", "venv", "--without-pip", str(prefix)]
    finished = run_tool(command, job.variables, "Making a venv")
    if finished.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        remedy = "install that Python's venv module, or set python-version to get another Python."
        raise Failure("python-unusable", f"{base.executable} cannot make a venv", [finished.tail()], remedy=remedy)


def seed(prefix: Path, installer: Installer) -> None:
    python = inspect(str(prefix / "bin/python"), installer.job)
    add_pip(python, installer, [prefix / "bin" / name for name in _pip_names(python)])


def activate(job: Job, prefix: Path) -> None:
    job.set("VIRTUAL_ENV", prefix)
    job.prepend("PATH", prefix / "bin")


def add_pip(python: Interpreter, installer: Installer, commands: Sequence[Path] = ()) -> None:
    """Copies our own pip where it fits, which needs no index and takes a moment."""
    from importlib import metadata

    from packaging.specifiers import SpecifierSet

    ours = metadata.distribution("pip")
    if python.version not in SpecifierSet(ours.metadata["Requires-Python"]):
        ensurepip = [python.executable, "-I", "-m", "ensurepip", "--default-pip"]
        if run_tool(ensurepip, installer.job.variables, "ensurepip").returncode:
            installer.install(python, ["pip"])
        return
    site, source = Path(python.site_packages), Path(str(ours.locate_file("")))
    files = [file for file in ours.files or () if file.parts[0] != ".." and file.suffix != ".pyc"]
    listed = [*map(str, files), *(os.path.relpath(command, site) for command in commands)]
    for file in files:
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        if file.name == "RECORD":
            (site / file).write_text("".join(f"{name},,\n" for name in listed))
        elif (source / file).exists():
            shutil.copyfile(source / file, site / file)
    for command in commands:
        _write_command(command, python.executable, "-c", RUN_PIP)


def add_missing_commands(python: Interpreter, job: Job, folder: Path) -> None:
    """For an environment that we did not make: an image may have only `python3`, or another Python's `pip`."""
    home = os.path.dirname(python.executable)
    pips = dict.fromkeys(_pip_names(python), (python.executable, "-c", RUN_PIP))
    for name, command in {"python": (python.executable,), **pips}.items():
        found = job.which(name)
        if not found or os.path.realpath(os.path.dirname(found)) != os.path.realpath(home):
            _write_command(folder / name, *command)
            job.prepend("PATH", folder)


def _pip_names(python: Interpreter) -> list[str]:
    """One that the environment lacked would be found further down PATH, and install into the host's Python."""
    return ["pip", "pip3", f"pip{python.version.rpartition('.')[0]}"]


def _write_command(file: Path, *command: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f".{file.name}-{os.urandom(4).hex()}")
    unfinished.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
    unfinished.chmod(0o755)
    unfinished.replace(file)
