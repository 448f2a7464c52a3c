"""Runs the phases in order: SDK, interpreter, fetch, install, late variables."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Callable, Sequence

from accel_actions import frameworks
from accel_actions.accelerators.base import Presence, Sdk, Setup
from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.results import Result, Table
from accel_actions.setup import sdk as sdks
from accel_actions.setup import user_variables
from accel_actions.setup.options import SetupOptions
from accel_actions.setup.packages import package_arguments, warn_of_hidden_frameworks, with_wheels_chosen
from accel_actions.setup.vendor import choose_vendor
from accel_actions.system.cache import Cache
from accel_actions.system.interpreter import Interpreter, job_python
from accel_actions.system.process import Deadline

Fetch = Callable[[Job, Interpreter], Sequence[Path]]


def set_up(
    options: SetupOptions, job: Job, reporter: Reporter, fetch: Fetch | None = None, needs_device: bool = False
) -> Result:
    """`fetch` gives wheels to install in the same resolution as the packages."""
    return _Phases(options, job, reporter, fetch).run(needs_device)


class _Phases:
    def __init__(self, options: SetupOptions, job: Job, reporter: Reporter, fetch: Fetch | None) -> None:
        self._options = options
        self._job = job
        self._reporter = reporter
        self._fetch = fetch
        self._variables = user_variables.with_earlier(options.env, job)
        user_variables.apply(self._variables, job)
        self._vendor = choose_vendor(options, job)
        self._packages = package_arguments(options.requirements, options.packages, self._vendor.name)

    @cached_property
    def _cache(self) -> Cache:
        cache = Cache(self._options.cache_dir)
        cache.prune()
        return cache

    def run(self, needs_device: bool) -> Result:
        options, job = self._options, self._job
        python = self._python_so_far()
        sdk = self._find_sdk(python)
        if self._wants_environment:
            if needs_device and self._vendor.presence(job) != Presence.EXPOSED:
                self._stop_if_there_is_no_device(sdk, python)
            # The packages may bring the SDK, so a version that is missing so far is not yet a failure.
            earlier_sdk = job.recall("SDK_PATH")
            python = self._prepare_environment(sdk, python)
            if not (options.sdk_path or options.install_sdk):
                job.remember("SDK_PATH", earlier_sdk)
                sdk = self._find_sdk(python)
        if not sdk and options.sdk_version and self._vendor.has_sdk:
            raise sdks.sdk_missing(self._vendor, job, python, options.sdk_version)
        self._remember(sdk)
        self._vendor.finish_setup(job, self._activate(job, sdk, python))
        user_variables.apply(self._variables, job)
        if dropped := job.dropped_from_path():
            self._reporter.warning(
                f"Activation took {', '.join(dropped)} off PATH, but later steps will still see that."
            )
        return self._result(sdk, python)

    def _python_so_far(self) -> Interpreter | None:
        """A broken one, such as a shim for a version that pyenv lacks, matters only to a job that would use it."""
        options = self._options
        try:
            return job_python(self._job)
        except Failure:
            brings_one = options.python_version or self._wants_conda or options.environment not in ("auto", "venv")
            if options.environment == "current" or not brings_one:
                raise
            return None

    @property
    def _wants_conda(self) -> bool:
        options = self._options
        return bool(options.conda_packages or options.conda_channels or options.environment_file)

    @property
    def _wants_environment(self) -> bool:
        options = self._options
        asks = (self._packages, self._fetch, options.install_args, options.python_version, self._wants_conda)
        return options.environment != "auto" or any(asks)

    def _find_sdk(self, python: Interpreter | None) -> Sdk | None:
        options, vendor, job = self._options, self._vendor, self._job
        if options.sdk_path:
            return sdks.named_sdk(vendor, job, options.sdk_path, options.sdk_version)
        sdk = sdks.find_sdk(vendor, job, python, options.sdk_version, needs_compiler=options.install_sdk)
        if not sdk and options.install_sdk and vendor.has_sdk:
            return sdks.install_sdk(vendor, job, options.sdk_version, self._cache, self._reporter)
        return sdk

    def _stop_if_there_is_no_device(self, sdk: Sdk | None, python: Interpreter | None) -> None:
        """Spares a long install. Any other fault may yet be mended by the packages, so it waits for the check."""
        trial = Job(self._job.variables)
        self._activate(trial, sdk, python)
        try:
            self._vendor.inventory(trial, Deadline(20))
        except Failure as failure:
            if failure.cause in ("no-device", "device-not-exposed"):
                raise

    def _prepare_environment(self, sdk: Sdk | None, original: Interpreter | None) -> Interpreter:
        # Imported here, so that a job that installs nothing starts sooner.
        from accel_actions.environments.conda_file import read_request
        from accel_actions.environments.package_lines import arguments_from
        from accel_actions.environments.pip_options import asks_for_packages
        from accel_actions.setup.environment import Environments, Wanted

        options, job = self._options, self._job
        conda = None
        if self._wants_conda:
            if options.environment == "venv":
                raise BadInput("environment", "a venv cannot take conda inputs", "conda or auto")
            conda = read_request(options.conda_packages, options.conda_channels, options.environment_file)
        arguments = [*(conda.pip_arguments if conda else ()), *self._packages]
        arguments += arguments_from(options.install_args, "install-args")
        installs = asks_for_packages(arguments) or bool(self._fetch)
        self._remember(sdk)
        environments = Environments(job, original, self._cache, self._reporter)
        key = [os.getcwd(), *arguments, str(bool(self._fetch))]
        environment = environments.enter(Wanted(options.environment, options.python_version, conda, key))
        python = environment.python
        if installs:
            arguments = with_wheels_chosen(arguments, job, python, self._reporter)
            arguments += map(str, self._fetch(job, python)) if self._fetch else ()
            # On a copy, since what the vendor sets for good depends on what gets installed.
            building = Job(job.variables)
            self._activate(building, sdk, python)
            python = environment.install(environments.installer(building), arguments)
        warn_of_hidden_frameworks(original, python, self._reporter)
        with self._reporter.group(f"Installed in {python.prefix}"):
            self._reporter.info(
                "\n".join(f"{name} {version}" for name, version in sorted(python.distributions.items()))
            )
        return python

    def _activate(self, job: Job, sdk: Sdk | None, python: Interpreter | None) -> Setup:
        options = self._options
        names = frameworks.in_use(options.framework or job.recall("FRAMEWORK").split(), job, python)
        setup = Setup(
            sdk,
            python,
            sdk_was_named=bool(options.sdk_path or options.sdk_version or options.install_sdk),
            frameworks=[frameworks.backend_of(name, job) for name in names],
            simulated_devices=int(job.recall("SIMULATED_DEVICES") or 0),
        )
        path_before, pythons = job.entries("PATH"), [job.which("python"), job.which("python3")]
        self._vendor.activate(job, setup)
        _keep_python_first(job, path_before, pythons)
        user_variables.apply(self._variables, job)
        return setup

    def _remember(self, sdk: Sdk | None) -> None:
        options, job = self._options, self._job
        job.remember("SDK_PATH", sdk.path if sdk else "")
        job.remember("SDK_VERSION", sdk.version if sdk else "")
        job.remember("SDK_TAG", self._vendor.sdk_tag(sdk.version if sdk else ""))
        if options.framework:
            job.remember("FRAMEWORK", " ".join(name for name in options.framework if name != "none"))

    def _result(self, sdk: Sdk | None, python: Interpreter | None) -> Result:
        outputs = {
            "accelerator": self._vendor.name,
            "sdk-version": sdk.version if sdk else "",
            "sdk-path": str(sdk.path) if sdk else "",
            "sdk-tag": self._job.recall("SDK_TAG"),
            "python-path": python.executable if python else "",
            "python-version": python.version if python else "",
        }
        table = Table("Setup", ["Name", "Value"], [row for row in outputs.items() if row[1]])
        return Result(dict(outputs), [table], self._job.exports())


def _keep_python_first(job: Job, path_before: list[str], pythons: list[str | None]) -> None:
    """An SDK's folders go behind the job's environment, and behind any Python that they would displace."""
    environment = os.path.dirname(job.recall("ENVIRONMENT"))
    displaced = [os.path.dirname(path) for path in pythons if path and job.which(os.path.basename(path)) != path]
    is_own_folder = environment in (f"{job.get('VIRTUAL_ENV')}/bin", f"{job.get('CONDA_PREFIX')}/bin")
    front = [*displaced, *([environment] if is_own_folder else [])]
    job.prepend("PATH", *(folder for folder in path_before if folder in front))
