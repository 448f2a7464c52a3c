"""Making and activating a venv, and giving an environment its `python` and `pip` commands."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path
from typing import Sequence

from accel_actions.environments.installer import Installer
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter, inspect
from accel_actions.system.process import Deadline, run

_PIP = "import sys; sys.path = list(filter(None, sys.path)); from pip._internal.cli.main import main; sys.exit(main())"


def create(prefix: Path, base: Interpreter, job: Job) -> None:
    # ensurepip takes seconds, and Debian leaves it out.
    command = [base.executable, "-I", "-m", "venv", "--without-pip", str(prefix)]
    finished = run(command, Deadline(120), job.variables, what="Making a venv")
    if finished.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        remedy = "install that Python's venv module, or set python-version to get another Python."
        raise Failure("python-unusable", f"{base.executable} cannot make a venv", [finished.tail()], remedy=remedy)


def seed(prefix: Path, installer: Installer) -> None:
    python = inspect(str(prefix / "bin/python"), installer.job)
    add_pip(python, installer, [prefix / "bin" / name for name in ("pip", "pip3")])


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
        if run(ensurepip, Deadline(300), installer.job.variables).returncode:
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
        write_command(command, python.executable, "-c", _PIP)


def add_missing_commands(python: Interpreter, job: Job, folder: Path) -> None:
    """For an environment that we did not make: an image may have only `python3`, or another Python's `pip`."""
    home = os.path.dirname(python.executable)
    for name, command in (("python", [python.executable]), ("pip", [python.executable, "-c", _PIP])):
        found = job.which(name)
        if not found or os.path.realpath(os.path.dirname(found)) != os.path.realpath(home):
            write_command(folder / name, *command)
            job.prepend("PATH", folder)


def write_command(file: Path, *command: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f".{file.name}-{os.urandom(4).hex()}")
    unfinished.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
    unfinished.chmod(0o755)
    unfinished.replace(file)
