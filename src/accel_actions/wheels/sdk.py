"""Whether a wheel was built for the job's SDK. The spellings are each vendor's own."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache

from accel_actions.accelerators import ACCELERATORS
from accel_actions.accelerators.base import Accelerator
from accel_actions.accelerators.cpu import Cpu
from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.versions import Numbers, dotted
from accel_actions.wheels.wheel import Wheel


def marks(wheel: Wheel) -> dict[str, Numbers]:
    """The SDK version that the wheel names, by vendor. Empty for a wheel that fits all."""
    return _marks_in(wheel.local_version)


@lru_cache(maxsize=None)
def _marks_in(local_version: str) -> dict[str, Numbers]:
    read = {name: vendor.builds.read_mark(local_version) for name, vendor in ACCELERATORS.items()}
    return {name: version for name, version in read.items() if version is not None}


def is_cpu_build(wheel: Wheel) -> bool:
    return set(marks(wheel)) == {Cpu.name}


class JobSdk:
    """What a given tag names, or else what setup found. The vendor, or just its version, may be unknown."""

    def __init__(self, job: Job, given_tag: str = "") -> None:
        self._job = job
        self.tag = re.sub(r"[\s_-]+", ".", given_tag or job.state.sdk_tag).lower().lstrip("+")
        self.vendor = ACCELERATORS.get(job.state.accelerator)
        if self.tag and (given_tag or not self.vendor):
            self.vendor = _vendor_of(self.tag, self.vendor)
        self._version = (self.vendor and self.tag and self.vendor.builds.read_tag(self.tag)) or ()

    def __str__(self) -> str:
        if not self.vendor:
            return "an unknown SDK"
        return f"{self.vendor.name} {dotted(self._version)}".strip()

    @property
    def is_an_accelerators(self) -> bool:
        return bool(self.vendor) and not isinstance(self.vendor, Cpu)

    @cached_property
    def _driver_version(self) -> Numbers:
        return self.vendor.builds.driver_sdk_version(self._job) if self.vendor else ()

    def built_for(self, wheel: Wheel) -> Numbers:
        return marks(wheel).get(self.vendor.name, ()) if self.vendor else ()

    def can_judge(self, wheel: Wheel) -> bool:
        if not self.vendor:
            return not marks(wheel)
        return not self.built_for(wheel) or bool(self._version or self._driver_version)

    def objection(self, wheel: Wheel) -> str:
        if not (self.vendor and marks(wheel) and self.can_judge(wheel)):
            return ""
        built_for = self.built_for(wheel)
        build = " and ".join(f"{name} {dotted(version)}".strip() for name, version in marks(wheel).items())
        if self.vendor.name not in marks(wheel):
            return f"it is built for {build}, not {self}"
        if self._names_another_build(wheel):
            return f"it is not the build {self.tag}"
        if not built_for:
            return ""
        if self._version:
            return (
                "" if self.vendor.builds.can_run(built_for, self._version) else f"it is built for {build}, not {self}"
            )
        if self.vendor.builds.driver_can_run(built_for, self._driver_version):
            return ""
        return f"it is built for {build}, and the driver runs up to {dotted(self._driver_version)}"

    def _names_another_build(self, wheel: Wheel) -> bool:
        """A tag such as `cu12torch2.4` says more than the SDK, and so binds the wheels that do too."""
        both_say_more = all(len(re.findall("[a-z]+", text)) > 1 for text in (self.tag, wheel.local_version))
        return both_say_more and not re.search(rf"{re.escape(self.tag)}(?!\d)", wheel.local_version)


def _vendor_of(tag: str, preferred: Accelerator | None) -> Accelerator:
    for vendor in (preferred, *ACCELERATORS.values()):
        if vendor and vendor.builds.read_tag(tag) is not None:
            return vendor
    accepts = "the SDK as wheels name it, such as cu128, rocm6.2, sdk330, maca3.0.0, xpu or cpu"
    raise BadInput("sdk-tag", f"{tag!r} names no SDK", accepts)
