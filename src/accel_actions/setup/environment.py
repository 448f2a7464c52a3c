"""Chooses the job's Python environment, makes it if need be, and activates it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn, Sequence

from accel_actions import frameworks
from accel_actions.environments import conda_activation, venv
from accel_actions.environments.conda import Conda, CondaRequest
from accel_actions.environments.conda_file import with_python
from accel_actions.environments.installer import Installer, build_key
from accel_actions.environments.kept import KeptEnvironment, private_partition
from accel_actions.environments.pip_configuration import configured
from accel_actions.environments.pythons import find_python
from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.setup.options import ENVIRONMENT_KINDS
from accel_actions.system import runner
from accel_actions.system.cache import Cache
from accel_actions.system.interpreter import Interpreter, inspect
from accel_actions.versions import has_prefix


@dataclass(frozen=True)
class Wanted:
    kind: str = "auto"  # one of ENVIRONMENT_KINDS, or a path
    python_version: str = ""
    conda: CondaRequest | None = None
    key: Sequence[str] = field(default_factory=list)  # tells one job's kept environment from another's


@dataclass
class Environment:
    python: Interpreter
    kept: KeptEnvironment | None = None
    original: Interpreter | None = None  # the job's Python before this one
    is_from_earlier_call: bool = False
    pip_arguments: Sequence[str] = ()  # what its environment file leaves to pip

    def install(self, installer: Installer, arguments: Sequence[str]) -> Interpreter:
        """Gives the Python as it is afterwards."""
        if not self.kept:
            installer.install(self.python, arguments)
        elif not self.kept.install(installer, self.python, arguments):
            return self.python
        return inspect(self.python.executable, installer.job)


class Environments:
    def __init__(self, job: Job, python: Interpreter | None, cache: Cache, reporter: Reporter) -> None:
        """`python` is the one that the job has so far."""
        self._job = job
        self._python = python
        self._cache = cache
        self._reporter = reporter
        self._conda = Conda(job, cache, reporter)

    def installer(self, job: Job) -> Installer:
        return Installer(job, self._cache, self._reporter, self._python.prefix if self._python else "")

    def enter(self, wanted: Wanted) -> Environment:
        environment = self._enter(wanted)
        environment.original = self._python
        environment.is_from_earlier_call = environment.python.executable == self._job.state.python
        self._job.state = replace(self._job.state, python=environment.python.executable)
        if "user" in configured(self._job, []).options:  # a later pip install would miss the environment
            self._job.set("PIP_USER", "0")
        if wanted.conda:
            self._job.variables.update(wanted.conda.variables)
            environment.pip_arguments = wanted.conda.pip_arguments
        return environment

    def _enter(self, wanted: Wanted) -> Environment:
        if wanted.kind not in ENVIRONMENT_KINDS:
            self._leave_python_home()
            return self._adopt(self._named(wanted.kind), wanted)
        if wanted.kind == "current":
            return self._adopt(self._python or _no_python(), wanted)
        if earlier := self._earlier(wanted):
            return self._adopt(earlier, wanted)
        if wanted.kind == "conda" or wanted.conda:
            return self._new_conda(wanted)
        if wanted.kind == "auto" and self._python and self._is_the_images_own(self._python, wanted):
            return self._adopt(self._python, wanted)
        return self._new_venv(wanted)

    def _named(self, path: str) -> Interpreter:
        folder = Path(os.path.abspath(os.path.expanduser(path)))
        if not (folder / "bin/python").exists():
            raise BadInput(
                "environment",
                f"{folder} has no bin/python",
                f"{', '.join(ENVIRONMENT_KINDS)} or an environment's folder",
            )
        return inspect(str(folder / "bin/python"), self._job)

    def _earlier(self, wanted: Wanted) -> Interpreter | None:
        """What an earlier setup call of this job chose, if it can serve this one too."""
        executable = self._job.state.python
        if not os.path.exists(executable):
            return None
        python = inspect(executable, self._job)
        kind = "conda" if wanted.conda else wanted.kind
        fits = {"auto": True, "venv": python.is_venv, "conda": _is_conda(python)}[kind]
        if fits and has_prefix(python.version, wanted.python_version):
            return python
        self._reporter.warning(f"The job's environment, {python.prefix}, does not fit this call; making a new one.")
        return None

    def _is_the_images_own(self, python: Interpreter, wanted: Wanted) -> bool:
        site = next(folder for folder in Path(python.site_packages, "x").parents if folder.exists())
        if not (runner.in_disposable_container() and has_prefix(python.version, wanted.python_version)):
            return False
        # A Python from the tool cache, or from any other mount, belongs to the host.
        if not os.access(site, os.W_OK) or site.stat().st_dev != os.stat("/").st_dev:
            return False
        return not _is_externally_managed(python) or bool(frameworks.in_use((), Job({}), python))

    def _adopt(self, python: Interpreter, wanted: Wanted) -> Environment:
        job, prefix = self._job, Path(python.prefix)
        if not has_prefix(python.version, wanted.python_version):
            raise BadInput("python-version", f"{prefix} has Python {python.version}, not {wanted.python_version}")
        if wanted.conda and not _is_conda(python):
            raise BadInput("environment", f"{prefix} is not a conda environment, and conda inputs are given", "conda")
        if _is_conda(python):
            conda_activation.activate(job, prefix)
        elif python.is_venv:
            venv.activate(job, prefix)
        elif _is_externally_managed(python) and runner.in_disposable_container():
            job.set("PIP_BREAK_SYSTEM_PACKAGES", "1")
        if wanted.conda and wanted.conda.specs:
            already_run = conda_activation.hooks(prefix)
            self._conda.add(prefix, wanted.conda)
            conda_activation.run_hooks(job, prefix, already_run)
            python = inspect(python.executable, job)
        if "pip" not in python.modules and (job.get("PIP_BREAK_SYSTEM_PACKAGES") or not _is_externally_managed(python)):
            venv.add_pip(python, self.installer(job))
        venv.add_missing_commands(
            python, job, self._cache.partition("commands", python.executable, for_job=True) / "bin"
        )
        return Environment(python)

    def _new_conda(self, wanted: Wanted) -> Environment:
        self._leave_python_home()
        self._job.set_default("PYTHONNOUSERSITE", "1")  # or an earlier job's `pip install --user` would come first
        request = with_python(wanted.conda or CondaRequest(), wanted.python_version)
        kept = self._conda.environment(request, wanted.key, build_key(self._job))
        conda_activation.activate(self._job, kept.prefix)
        return Environment(inspect(str(kept.prefix / "bin/python"), self._job), kept)

    def _new_venv(self, wanted: Wanted) -> Environment:
        base = self._base_python(wanted.python_version)
        program = os.path.realpath(base.executable)
        keys = [str(self._cache.root), program, wanted.key, build_key(self._job)]
        origin = f"{base.version} {os.stat(program).st_mtime_ns}"
        kept = KeptEnvironment(
            private_partition(self._cache, "venv", *keys),
            origin,
            lambda prefix: venv.create(prefix, base, self._job),
            lambda prefix: venv.seed(prefix, self.installer(self._job)),
        )
        venv.activate(self._job, kept.prefix)
        return Environment(inspect(str(kept.prefix / "bin/python"), self._job), kept)

    def _base_python(self, version: str) -> Interpreter:
        if self._python and has_prefix(self._python.version, version):
            return self._python
        if not version:
            _no_python()
        self._leave_python_home()
        found = find_python(version, self._job)
        return found or inspect(str(self._conda.toolchain("python", f"python={version}") / "bin/python"), self._job)

    def _leave_python_home(self) -> None:
        """It would give another Python the old one's standard library. To Python, empty is unset."""
        if self._job.get("PYTHONHOME"):
            self._job.set("PYTHONHOME", "")


def _is_conda(python: Interpreter) -> bool:
    return Path(python.prefix, "conda-meta").is_dir()


def _is_externally_managed(python: Interpreter) -> bool:
    return not python.is_venv and Path(python.standard_library, "EXTERNALLY-MANAGED").exists()


def _no_python() -> NoReturn:
    raise Failure("python-unusable", "The job has no Python on PATH", remedy="set python-version to get one.")
