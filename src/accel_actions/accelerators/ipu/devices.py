"""The IPUs that gc-info lists. It is asked only what is safe while they are busy."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from accel_actions.accelerators import evidence, layout
from accel_actions.accelerators.base import Device, Inventory, Presence
from accel_actions.accelerators.ipu import model
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.process import Deadline, TimedOut

_GRAPHCORE = 0x1D95
# A Pod's IPUs are reached over the network, so they are on no bus.
_POD_VARIABLES = ("IPUOF_VIPU_API_HOST", "IPUOF_VIPU_API_PARTITION_ID", "IPUOF_CONFIG_PATH")


def presence(job: Job) -> Presence:
    if _nodes() or _has_pod(job):
        return Presence.EXPOSED
    return Presence.ON_THE_BUS if host.pci_devices(_GRAPHCORE) else Presence.ABSENT


def inventory(job: Job, deadline: Deadline) -> Inventory:
    if failure := evidence.forbidden_node(_nodes()):
        raise failure
    tool = job.which("gc-info")
    listing = evidence.run_tool([tool, "--list-devices"], job, deadline) if tool else None
    ids = read_ids(listing.stdout) if listing else []
    if tool and ids:
        return _described(dict(zip(ids, _attributes(tool, ids, job, deadline))))
    if presence(job) is not Presence.EXPOSED:
        if switches := model.switches_on(job):
            raise model.not_asked_for(switches)
        node = "/dev/ipu0, and no IPUOF_ variable names a Pod"
        return evidence.without_node("IPU", host.pci_devices(_GRAPHCORE), node, "--device /dev/ipu0")
    devices = [Device(index, "IPU", name_is_known=False) for index in range(len(_nodes()))]
    if not listing:
        remedy = "run setup-accelerator first, with sdk-path if it finds no Poplar SDK."
        return Inventory(devices, doubt=Failure("driver-missing", "gc-info is not on PATH", remedy=remedy))
    facts = [f"It {listing.ending}.", listing.tail(), *evidence.variables_set(job, *_POD_VARIABLES)]
    remedy = "check the driver, or that the Pod's partition is active. A container reaches a Pod with "
    remedy += "`--network host --device /dev/infiniband`."
    return Inventory(devices, doubt=Failure("no-device", "gc-info lists no IPU", facts, fix_in="runner", remedy=remedy))


def read_ids(listing: str) -> list[int]:
    """Single IPUs of the active partition. The other rows are groups of the same IPUs."""
    ids, active = [], True
    for line in listing.splitlines():
        if partition := re.match(r"\s*Partition\b.*?(\[active\])?\s*$", line):
            active = bool(partition[1]) or ("[active]" not in listing and "inactive" not in line)
        elif active and (row := re.match(r"\s*-\+- Id:\s*\[(\d+)\], (?:target|type):\s*\[(?:Fabric|PCIe)\]", line)):
            ids.append(int(row[1]))
    return list(dict.fromkeys(ids))


def read_attributes(printed: str) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in printed.splitlines())}


def _nodes() -> list[Path]:
    return [node for node in host.glob("/dev/ipu[0-9]*") if re.fullmatch(r"ipu\d+", node.name)]


def _has_pod(job: Job) -> bool:
    configured = any(any(home.glob(".ipuof.conf.d/*")) for home in layout.named_by(job, "HOME"))
    return configured or any(map(job.get, _POD_VARIABLES))


def _attributes(tool: str, ids: list[int], job: Job, deadline: Deadline) -> list[dict[str, str]]:
    from concurrent.futures import ThreadPoolExecutor

    budget = deadline.within(evidence.LISTING_SECONDS)

    def ask(number: int) -> dict[str, str]:
        with suppress(TimedOut):
            return read_attributes(evidence.run_tool([tool, "-d", str(number), "--device-info"], job, budget).stdout)
        return {}

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(ask, ids))


def _described(ipus: dict[int, dict[str, str]]) -> Inventory:
    devices = [_device(number, attributes) for number, attributes in ipus.items()]
    inventory = Inventory(devices, next(iter(ipus.values())).get("driver version", ""))
    states = {number: attributes.get("ipu error state", "") for number, attributes in ipus.items()}
    faults = [f"IPU {number}: {state}." for number, state in states.items() if state not in ("", "N/A", "no errors")]
    if faults:
        remedy = "reset it with gc-reset, or power-cycle it."
        inventory.doubt = Failure("device-unhealthy", "An IPU reports an error", faults, fix_in="runner", remedy=remedy)
    elif all(device.holders for device in devices):
        holders = dict.fromkeys(holder for device in devices for holder in device.holders)
        inventory.doubt = evidence.busy("Every IPU is in use", list(holders))
    return inventory


def _device(number: int, attributes: dict[str, str]) -> Device:
    board, pid = attributes.get("board type", ""), attributes.get("user process id", "")
    # The pid may be another host's, so it is not looked up here.
    holder = (
        f"pid {pid} ({attributes.get('user executable', 'unknown')}, user {attributes.get('user name', 'unknown')})"
    )
    return Device(
        number,
        f"IPU {board}".strip(),
        architecture=attributes.get("ipu architecture", ""),
        holders=[holder] if pid.isdigit() and int(pid) else [],
        name_is_known=bool(board),
    )
