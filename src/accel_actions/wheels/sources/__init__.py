"""Where wheels are kept. A source's module is imported only when it is used."""

from __future__ import annotations

from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.wheels.request import WheelRequest
from accel_actions.wheels.sources.base import Source


def open_source(request: WheelRequest, job: Job, reporter: Reporter) -> Source:
    if request.kind == "page":
        from accel_actions.wheels.sources.page import Page

        return Page(request, reporter)
    if request.kind == "artifact":
        from accel_actions.wheels.sources.artifact import Artifacts

        return Artifacts(request, reporter)
    if request.kind == "bucket":
        from accel_actions.wheels.sources.bucket import BucketFolder

        return BucketFolder(request, job)
    from accel_actions.wheels.sources.release import Releases

    return Releases(request, reporter)
