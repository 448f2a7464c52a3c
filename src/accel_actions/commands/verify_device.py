"""verify-device"""

from __future__ import annotations

from dataclasses import dataclass

from accel_actions import accelerators
from accel_actions.frameworks import FRAMEWORKS
from accel_actions.job import Job
from accel_actions.options import BOOLEAN, COUNT, SECONDS, TEXT, TIME_LIMIT, choice, option
from accel_actions.reporting import Reporter
from accel_actions.results import Result
from accel_actions.verification.requirements import MEMORY, Memory, Requirements
from accel_actions.verification.verify import Plan, verify


@dataclass(frozen=True)
class Options:
    accelerator: str = option(
        "The accelerator to check. `auto` is what setup-accelerator chose, or else the hardware found, never `cpu`.",
        choice(*accelerators.ACCELERATORS, "auto", aliases=accelerators.ALIASES),
        "auto",
    )
    framework: tuple[str, ...] = option(
        "The frameworks that must compute on it: `torch`, `jax`, `tensorflow`, `paddle`, `keras`; or `auto`; or "
        "`none`. If empty, what setup-accelerator was given, or else `auto`.",
        FRAMEWORKS,
    )
    min_devices: int = option("The fewest devices that the job needs.", COUNT, "1")
    min_free_memory: Memory | None = option("Free memory needed on every device: `20GiB`, `20 GB` or `90%`.", MEMORY)
    device_name: str = option("A glob that every device's name must match, such as `*H100*`.", TEXT)
    python: str = option("The interpreter or environment to check frameworks in. If empty, `python` on PATH.", TEXT)
    wait: float = option("Seconds to wait for a busy device.", SECONDS, "30")
    timeout: float = option("Seconds that the whole check may take.", TIME_LIMIT, "180")
    workers_per_device: int = option("How many pytest-xdist workers `pytest-args` starts on each device.", COUNT)
    after_failure: bool = option(
        "For a job that has failed: say whether the runner is at fault, and fail only if it is.", BOOLEAN, "false"
    )


OUTPUTS = {
    "accelerator": "The accelerator that was checked.",
    "device-count": "How many devices the job can see.",
    "device-ids": "Their indices as the job sees them, separated by commas. They are no mask.",
    "device-masks": "Their entries in the vendor's mask variable, separated by commas. These are right to reuse.",
    "pytest-args": "With `workers-per-device`, the arguments that give each of pytest's workers its device.",
    "device-name": "Their name; different names are separated by commas.",
    "device-memory": "The memory of the smallest one, in MiB.",
    "architecture": "Their architecture, such as `sm_90`, `gfx942` or `v6e`.",
    "driver-version": "The driver's version.",
    "report": "Everything that was found, as JSON. Its `computed` is false when the devices were only listed.",
}
NEEDS_RUNNER_FILES = True


def run(options: Options, reporter: Reporter) -> Result:
    job = Job()
    check_claim(options.accelerator, job)
    return check(options, job, reporter)


def check_claim(accelerator: str, job: Job) -> None:
    if job.state.claim:
        from accel_actions.claims import claim

        claim.check(accelerators.choose(accelerator, job), job)


def check(options: Options, job: Job, reporter: Reporter, timeout_input: str = "timeout") -> Result:
    frameworks = options.framework or job.state.frameworks
    requirements = Requirements(options.min_devices, options.min_free_memory, options.device_name)
    plan = Plan(
        frameworks,
        requirements,
        options.wait,
        options.timeout,
        options.python,
        timeout_input,
        options.workers_per_device,
        options.after_failure,
    )
    return verify(accelerators.choose(options.accelerator, job), job, plan, reporter)
