"""Installs packages with uv, or with pip where uv cannot be had or cannot do as pip would."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Collection, Mapping, Sequence

from accel_actions.environments.package_lines import split_wheel
from accel_actions.environments.tools import pinned_tool
from accel_actions.environments.uv_translation import Translation, pip_variables, translate
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.system import host
from accel_actions.system.cache import Cache, digest
from accel_actions.system.interpreter import Interpreter, normalised
from accel_actions.system.process import Argument, Deadline, Finished, run

LONGEST_INSTALL = 6 * 3600  # a framework built from source takes hours
LOCAL_FOLDER = "local folder"
_BUILD_VARIABLES = re.compile(r"CC|CXX|(C|CXX|CPP|LD)FLAGS|CMAKE_ARGS|CUDAARCHS|\w+_ARCH(_LIST)?")
_BUILT_AGAINST = ("torch", "jaxlib", "tensorflow", "paddlepaddle", "numpy")


def build_key(job: Job) -> list[object]:
    """What changes the result of a source build, which uv and a kept environment would otherwise reuse."""
    variables = {name: value for name, value in job.variables.items() if _BUILD_VARIABLES.fullmatch(name)}
    variables.pop("RUNNER_ARCH", None)
    notes = [job.recall("ACCELERATOR"), job.recall("SDK_PATH"), job.recall("SDK_VERSION")]
    return [host.distribution(), *notes, sorted(variables.items())]


def run_visibly(command: Sequence[Argument], variables: Mapping[str, str], what: str, reporter: Reporter) -> Finished:
    return run(command, Deadline(LONGEST_INSTALL), variables, what=what, on_line=reporter.info)


@dataclass
class Installer:
    job: Job
    cache: Cache
    reporter: Reporter
    original_prefix: str = ""  # of the Python that the job had before: its pip.conf still counts

    def plan(self, python: Interpreter, arguments: Sequence[str]) -> dict[str, str] | None:
        """Where each package would come from in an empty environment, or None if uv cannot tell."""
        translation = self._translate(python, arguments)
        if translation.only_pip or not self._uv:
            return None
        given = translation.given
        lines = [*given.requirements, *(f"-e {path}" for path in given.options.get("editable", ()))]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt", dir=self.cache.root) as listed:
            print(*lines, sep="\n", file=listed, flush=True)
            files = [listed.name, *given.options.get("requirement", ())]
            options = ["--format=pylock.toml", "--no-header", *translation.resolving_flags]
            command = [*self._uv_command("compile", python, translation), *options, "--", *files]
            finished = run(command, Deadline(LONGEST_INSTALL), translation.variables, what="Resolving packages")
        return None if finished.returncode else _sources(finished.stdout)

    def install(self, python: Interpreter, arguments: Sequence[str], rebuild: Collection[str] = ()) -> None:
        """Wheels that are named by path, and the projects in `rebuild`, replace a copy of the same version."""
        translation = self._translate(python, arguments)
        wheels = [wheel[0] for wheel in map(split_wheel, translation.given.requirements) if wheel]
        if translation.only_pip:
            self.reporter.info(f"Installing with pip, since uv cannot honour {', '.join(translation.only_pip)}.")
        if translation.only_pip or not self._uv:
            self._install_with_pip(python, arguments, wheels)
            return
        given = translation.given
        again = [*rebuild, *(Path(wheel).name.split("-")[0] for wheel in wheels)]
        command = [
            *self._uv_command("install", python, translation),
            "--link-mode=copy",  # with hard links, a job that edits an installed file edits the cache
            *translation.installing_flags,
            *(f"--reinstall-package={name}" for name in again),
            *(f"--requirements={file}" for file in given.options.get("requirement", ())),
            *(f"--editable={path}" for path in given.options.get("editable", ())),
            "--",
            *given.requirements,
        ]
        self._run(command, translation.variables, "uv")

    @cached_property
    def _uv(self) -> Path | None:
        try:
            return pinned_tool("uv", Job(pip_variables(self.job)), self.cache) / "bin/uv"
        except Failure as failure:
            reason = (failure.evidence or [failure.problem])[-1].splitlines()[-1]
            self.reporter.info(f"Installing with pip, which is slower, since uv could not be fetched: {reason}")
            return None

    def _translate(self, python: Interpreter, arguments: Sequence[str]) -> Translation:
        translation = translate(
            arguments, self.job, [prefix for prefix in (self.original_prefix, python.prefix) if prefix]
        )
        for value in (*arguments, *translation.variables.values()):
            self.reporter.mask_passwords(value)
        return translation

    def _uv_command(self, verb: str, python: Interpreter, translation: Translation) -> list[str]:
        key = build_key(self.job)
        if "no-build-isolation" in translation.options:
            key += [python.distributions.get(name) for name in _BUILT_AGAINST]
        cache = self.cache.partition("uv-cache", *key) / "files"
        return [str(self._uv), "pip", verb, f"--python={python.executable}", f"--cache-dir={cache}", "--color=never"]

    def _install_with_pip(self, python: Interpreter, arguments: Sequence[str], wheels: Sequence[str]) -> None:
        cache = self.cache.partition("pip-cache", *build_key(self.job)) / "files"
        variables = {**pip_variables(self.job), "PIP_USER": "0", "PIP_CACHE_DIR": str(cache)}
        original = Path(self.original_prefix, "pip.conf")
        if self.original_prefix and original.exists():
            variables.setdefault("PIP_CONFIG_FILE", str(original))
        # Not `-m pip`, which would let a file in the workspace replace a standard module.
        start = "import sys, runpy; sys.path = list(filter(None, sys.path)); runpy.run_module('pip', None, '__main__')"
        pip = [python.executable, "-c", start, "install", "--no-input", "--disable-pip-version-check"]
        self._run([*pip, *arguments], variables, "pip")
        if replaced := [wheel for wheel in wheels if _same_version_installed(wheel, python)]:
            self._run([*pip, "--force-reinstall", "--no-deps", "--no-index", *replaced], variables, "pip")

    def _run(self, command: Sequence[str], variables: Mapping[str, str], tool: str) -> None:
        with self.reporter.group(f"Installing packages with {tool}"):
            finished = run_visibly(command, variables, f"Installing with {tool}", self.reporter)
        if finished.returncode:
            remedy = "correct packages, requirements or install-args as the message above suggests."
            raise Failure(
                "install-failed", f"{tool} could not install the packages", [finished.tail(20)], remedy=remedy
            )


def _same_version_installed(wheel: str, python: Interpreter) -> bool:
    name, version, *_ = [*Path(wheel).name.split("-"), ""]
    return python.distributions.get(normalised(name)) == version


def _sources(lock: str) -> dict[str, str]:
    """A package's whole entry, with its files' addresses and hashes, is its identity."""
    sources = {}
    for entry in lock.split("[[packages]]\n")[1:]:
        name = entry.split('"')[1]
        sources[name] = LOCAL_FOLDER if re.search("^directory = ", entry, re.MULTILINE) else digest(entry.strip())
    return sources
