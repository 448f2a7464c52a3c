"""setup-accelerator"""

from __future__ import annotations

from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.results import Result
from accel_actions.setup.call import begin
from accel_actions.setup.install import install_packages
from accel_actions.setup.interpreter import enter_environment, python_so_far
from accel_actions.setup.options import SetupOptions
from accel_actions.setup.outcome import conclude, describe
from accel_actions.setup.sdk import find_sdk, install_sdk, settle_sdk
from accel_actions.setup.variables import activated

Options = SetupOptions
OUTPUTS = {
    "accelerator": "The accelerator that was set up.",
    "sdk-version": "The SDK's version; empty when there is no SDK.",
    "sdk-path": "The SDK's folder.",
    "sdk-tag": "The SDK as wheels name it, such as `cu128` or `330`.",
    "python-path": "The job's Python.",
    "python-version": "Its version.",
    "cache-key": "Names this job's system, SDK and Python, for saving its builds with actions/cache.",
}
NEEDS_RUNNER_FILES = True


def run(options: Options, reporter: Reporter) -> Result:
    call = begin(options, Job(), reporter)
    python = python_so_far(call)
    sdk = find_sdk(call, python) or install_sdk(call)
    packages = Result()
    if call.wants_environment:
        environment = enter_environment(call, python)
        python, packages = install_packages(call, environment, activated(call, sdk, environment.python))
    job = activated(call, settle_sdk(call, sdk, python), python, is_final=True)
    result = describe(job, python)
    result.add(packages)
    return conclude(result, job)
