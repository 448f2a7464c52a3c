"""The root action"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from accel_actions.commands import fetch_wheels, setup_accelerator, verify_device
from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.options import BOOLEAN, option, same_as
from accel_actions.reporting import Reporter
from accel_actions.results import Result
from accel_actions.setup.phases import set_up
from accel_actions.system.interpreter import Interpreter
from accel_actions.verification.requirements import Memory

if TYPE_CHECKING:
    from accel_actions.wheels.request import Request


@dataclass(frozen=True)
class Options(setup_accelerator.Options):
    wheels: tuple[str, ...] = same_as(fetch_wheels.Options, "wheels")
    wheels_repository: str = same_as(fetch_wheels.Options, "repository")
    wheels_tag: str = same_as(fetch_wheels.Options, "tag")
    wheels_prerelease: bool = same_as(fetch_wheels.Options, "prerelease")
    wheels_sha256: tuple[str, ...] = same_as(fetch_wheels.Options, "sha256")
    wheels_token: str = same_as(fetch_wheels.Options, "token")
    verify: bool = option("Check the device. Turn it off for a job that only compiles.", BOOLEAN, "true")
    min_devices: int = same_as(verify_device.Options, "min-devices")
    min_free_memory: Memory | None = same_as(verify_device.Options, "min-free-memory")
    device_name: str = same_as(verify_device.Options, "device-name")
    verify_wait: float = same_as(verify_device.Options, "wait")
    verify_timeout: float = same_as(verify_device.Options, "timeout")


OUTPUTS = {
    **verify_device.OUTPUTS,
    **setup_accelerator.OUTPUTS,
    "wheels-tag": "The tag of the release that the wheels came from.",
}
NEEDS_RUNNER_FILES = True


def run(options: Options, reporter: Reporter) -> Result:
    job, result = Job(), Result()
    request = _wheel_request(options) if options.wheels else None

    def fetch_release(job: Job, python: Interpreter) -> list[Path]:
        from accel_actions.wheels.fetch import fetch

        assert request
        fetched = fetch(request, job, python, reporter)
        result.add(Result({"wheels-tag": fetched.tag}, [fetched.table]))
        return fetched.files

    try:
        setup = set_up(options, job, reporter, fetch_release if request else None, needs_device=options.verify)
        result.add(setup)
        if options.verify:
            result.add(_verify(options, job, reporter))
    except Failure as failure:
        result.add(failure.result)
        failure.result = result
        raise
    result.exports = setup.exports
    return result


def _wheel_request(options: Options) -> Request:
    from accel_actions.wheels.request import Request

    return Request(
        wheels=options.wheels,
        repository=options.wheels_repository,
        tag=options.wheels_tag,
        prerelease=options.wheels_prerelease,
        path="",
        sdk_tag="",
        sha256=options.wheels_sha256,
        token=options.wheels_token,
        cache_dir=options.cache_dir,
        input_prefix="wheels-",
    )


def _verify(options: Options, job: Job, reporter: Reporter) -> Result:
    if job.recall("ACCELERATOR") == "none":
        if options.min_devices > 1 or options.min_free_memory or options.device_name:
            raise BadInput("accelerator", "none has no device to meet the requirements", "the accelerator to check")
        return Result()
    checks = verify_device.Options(
        accelerator="auto",
        framework=options.framework,
        min_devices=options.min_devices,
        min_free_memory=options.min_free_memory,
        device_name=options.device_name,
        python="",
        wait=options.verify_wait,
        timeout=options.verify_timeout,
    )
    return verify_device.check(checks, job, reporter, timeout_input="verify-timeout")
