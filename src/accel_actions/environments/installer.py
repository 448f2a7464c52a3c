"""Installs packages with uv, or with pip where uv cannot be had or cannot do as pip would."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Collection, Sequence

from accel_actions.environments.package_lines import split_wheel
from accel_actions.environments.running import run_installer, run_tool
from accel_actions.environments.uv import Uv
from accel_actions.environments.uv_translation import Translation, pip_variables, translate
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.system import host
from accel_actions.system.cache import Cache
from accel_actions.system.interpreter import Interpreter, normalised
from accel_actions.system.tools import pinned_tool

# For `python -c`. Not `-m pip`, which would let a file in the workspace replace a standard module.
RUN_PIP = "import sys; sys.path = [*filter(None, sys.path)]; from pip._internal.cli.main import main; sys.exit(main())"
_BUILD_VARIABLES = re.compile(
    r"CC|CXX|(C|CXX|CPP|LD)FLAGS|CMAKE_ARGS|CUDAARCHS|\w+_ARCH(_LIST)?|\w+_TARGET_DEVICE|"
    r"(\w+_)?(USE|WITH|FORCE|BUILD|NO)_(CUDA|CUDNN|NCCL|ROCM|HIP|XPU|GPU|CPU)\w*"
)
_BUILT_AGAINST = ("torch", "jaxlib", "tensorflow", "paddlepaddle", "numpy")


def build_key(job: Job) -> list[object]:
    """What changes the result of a source build, which uv and a kept environment would otherwise reuse."""
    variables = {name: value for name, value in job.variables.items() if _BUILD_VARIABLES.fullmatch(name)}
    variables.pop("RUNNER_ARCH", None)
    notes = [job.state.accelerator, job.state.sdk_path, job.state.sdk_version]
    return [host.distribution(), *notes, sorted(variables.items())]


@dataclass
class Installer:
    job: Job
    cache: Cache
    reporter: Reporter
    original_prefix: str = ""  # of the Python that the job had before: its pip.conf still counts
    _private_cache: Path | None = None

    def use_private_cache_if_cold(self, folder: Path) -> None:
        """Many runners see one job only. So the very first install keeps its downloads to itself and links to them.

        That spares a copy of gigabytes, and costs a lasting runner one more download.
        """
        with suppress(FileExistsError):
            (self.cache.partition("uv-cache", *build_key(self.job)) / "used").touch(exist_ok=False)
            self._private_cache = folder

    def plan(self, python: Interpreter, arguments: Sequence[str], local: Collection[str]) -> dict[str, str] | None:
        """Where each package would come from in an empty environment, or None if uv cannot tell."""
        translation = self._translate(python, arguments)
        if translation.only_pip or not (uv := self._uv(python, translation)):
            return None
        self.reporter.info("Resolving packages.")
        uv.forget_indexes()
        with self.reporter.working("Resolving"):
            return uv.plan(local)

    def install(
        self, python: Interpreter, arguments: Sequence[str], rebuild: Collection[str] = (), *, planned: bool = False
    ) -> bool:
        """Wheels named by path, and the projects in `rebuild`, replace one of the same version. True if uv did it."""
        translation = self._translate(python, arguments)
        wheels = [wheel[0] for wheel in map(split_wheel, translation.given.requirements) if wheel]
        obstacle = f"cannot honour {', '.join(translation.only_pip)}" if translation.only_pip else ""
        uv = None if obstacle else self._uv(python, translation)
        if uv and not planned:
            uv.forget_indexes()
            obstacle = _overlooked(uv)
        if uv and not obstacle:
            obstacle = self._try_uv(uv, [*rebuild, *(Path(wheel).name.split("-")[0] for wheel in wheels)])
            if not obstacle:
                return True
        if obstacle:
            self.reporter.info(f"Installing with pip, since uv {obstacle}.")
        self._install_with_pip(python, arguments, wheels)
        return False

    def _try_uv(self, uv: Uv, reinstall: Collection[str]) -> str:
        """uv passes over the upper bound of Requires-Python. Where that mattered, this undoes its work and says so."""
        python = uv.python
        before = _metadata_files(python)
        uv.install(reinstall, self.reporter)
        after = _metadata_files(python)
        unfit = sorted(name for name, file in after.items() if before.get(name) != file and _excludes(file, python))
        if not unfit:
            return ""
        added = {*unfit, *(after.keys() - before.keys() - {"pip"})}
        variables = {**self.job.variables, "PIP_BREAK_SYSTEM_PACKAGES": "1"}
        run_tool([python.executable, "-c", RUN_PIP, "uninstall", "--yes", *added], variables, "Undoing uv's install")
        return f"chose a release of {', '.join(unfit)} that is not for Python {python.version}"

    def _uv(self, python: Interpreter, translation: Translation) -> Uv | None:
        if not self._uv_program:
            return None
        if self._private_cache:
            return Uv(self._uv_program, self._private_cache, python, translation, cache_is_private=True)
        key = build_key(self.job)
        if "no-build-isolation" in translation.options:
            key += [python.distributions.get(name) for name in _BUILT_AGAINST]
        return Uv(self._uv_program, self.cache.partition("uv-cache", *key) / "files", python, translation)

    @cached_property
    def _uv_program(self) -> Path | None:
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

    def _install_with_pip(self, python: Interpreter, arguments: Sequence[str], wheels: Sequence[str]) -> None:
        cache = self.cache.partition("pip-cache", *build_key(self.job)) / "files"
        variables = {**pip_variables(self.job), "PIP_USER": "0", "PIP_CACHE_DIR": str(cache)}
        original = Path(self.original_prefix, "pip.conf")
        if self.original_prefix and original.exists():
            variables.setdefault("PIP_CONFIG_FILE", str(original))
        pip = [python.executable, "-c", RUN_PIP, "install", "--no-input", "--disable-pip-version-check"]
        replaced = [wheel for wheel in wheels if _same_version_installed(wheel, python)]
        run_installer([*pip, *arguments], variables, "pip", self.reporter)
        if replaced:
            again = [*pip, "--force-reinstall", "--no-deps", "--no-index", *replaced]
            run_installer(again, variables, "pip", self.reporter)


def _overlooked(uv: Uv) -> str:
    """pip counts all that Python can import as installed. uv would put the index's torch over the vendor's."""
    python = uv.python
    elsewhere = replace(python, path=[folder for folder in python.path if folder != python.site_packages])
    if not elsewhere.distributions:
        return ""
    wanted = uv.would_install()
    if wanted is None or not wanted.isdisjoint(elsewhere.distributions):
        return f"does not see the packages outside {python.site_packages}"
    return ""


def _metadata_files(python: Interpreter) -> dict[str, Path]:
    files = Path(python.site_packages).glob("*.dist-info/METADATA")
    return {normalised(file.parent.name.split("-")[0]): file for file in files}


def _excludes(metadata: Path, python: Interpreter) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    found = re.search(r"(?mi)^Requires-Python:(.*)", host.read(metadata).partition("\n\n")[0])
    with suppress(InvalidSpecifier):  # which pip ignores too
        return bool(found and python.version not in SpecifierSet(found[1]))
    return False


def _same_version_installed(wheel: str, python: Interpreter) -> bool:
    name, version, *_ = [*Path(wheel).name.split("-"), ""]
    return python.distributions.get(normalised(name)) == version
