"""The types of what the probe sends."""

from __future__ import annotations

from typing import TypedDict

from accel_actions.probes.findings import CallError, DeviceTest


class IntelGpu(TypedDict):
    name: str
    uuid: str
    device_id: int
    integrated: bool
    tile: bool
    memory: int  # bytes
    driver: str


class LevelZeroFindings(TypedDict, total=False):
    load_error: str
    error: CallError
    gpus: list[IntelGpu]
    tests: list[DeviceTest]
    free: list[int | None]  # the bytes of each GPU, where the driver tells
