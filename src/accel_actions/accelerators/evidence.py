"""Findings and failures that several vendors share."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Sequence

from accel_actions import probes
from accel_actions.accelerators.base import Accelerator, FrameworkRun, Inventory
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.own_python import module_command
from accel_actions.system.process import Deadline, Finished, TimedOut, run

LISTING_SECONDS = 30  # for a listing that a framework can stand in for, so that a stuck one leaves it time


def run_driver_probe(module: str, what: str, job: Job, deadline: Deadline, *arguments: str) -> dict[str, Any]:
    command = module_command(f"{probes.__name__}.{module}", *arguments)
    finished = run(command, deadline, job.variables, what=what)
    if finished.returncode:
        raise Failure(
            "device-unhealthy",
            f"{what} {finished.ending}",
            [probes.without_findings(finished.tail())],
            fix_in="runner",
            remedy="check the kernel log, and that LD_LIBRARY_PATH holds no stray copy of the driver's libraries.",
        )
    return probes.findings_in(finished.stdout)


def run_tool(command: Sequence[str], job: Job, deadline: Deadline) -> Finished:
    """A vendor's tool that cannot start, or hangs, ends like one that failed."""
    try:
        return run(command, deadline.within(LISTING_SECONDS), job.variables)
    except TimedOut as failure:
        if not deadline.remaining:
            raise
        return Finished(124, "", failure.problem)
    except OSError as error:
        return Finished(126, "", str(error))


def variables_set(job: Job, *names: str) -> list[str]:
    return [f"{name}={job.variables[name]!r}" for name in names if name in job.variables]


def on_the_bus(cards: Sequence[host.PciDevice]) -> str:
    return "On the PCI bus: " + ", ".join(f"{card.address} (driver: {card.link('driver') or 'none'})" for card in cards)


def no_device(noun: str, *evidence: str) -> Failure:
    remedy = "check that runs-on picks a runner that has one, and that the card has not dropped off the bus."
    return Failure("no-device", f"This machine has no {noun}", evidence, fix_in="runner", remedy=remedy)


def not_in_container(noun: str, options: str, *evidence: str) -> Failure:
    remedy = f"add `{options}` to the container's options, or request the device for the pod."
    return Failure(
        "device-not-exposed", f"The host has the {noun}, but this container does not", evidence, remedy=remedy
    )


def without_node(noun: str, cards: Sequence[host.PciDevice], node: str, options: str) -> Inventory:
    """For a machine that lacks the device node. It raises when nothing at all suggests a device."""
    missing = f"There is no {node}."
    if not cards:
        failure = no_device(noun, "None is on the PCI bus.", missing)
        if not host.path("/dev/dxg").exists():  # WSL hides the bus, and has this one node for every vendor
            raise failure
        return Inventory([], doubt=failure)
    seen = on_the_bus(cards)
    if not any(card.link("driver") for card in cards):
        remedy = "install the kernel driver, or rebuild it for the running kernel, and reboot."
        problem = f"No kernel driver has taken the {noun}"
        failure = Failure("driver-missing", problem, [seen, missing], fix_in="runner", remedy=remedy)
    elif host.in_container():
        failure = not_in_container(noun, options, seen, missing)
    else:
        remedy = "check that the right driver has it, and look in the kernel log for why it did not start."
        problem = f"The {noun} has no device node"
        failure = Failure("device-not-exposed", problem, [seen, missing], fix_in="runner", remedy=remedy)
    return Inventory([], doubt=failure)


def forbidden_node(nodes: Sequence[Path]) -> Failure | None:
    """For the first of the device nodes that exists but that this user may not open."""
    for node in nodes:
        if node.exists() and not os.access(node, os.R_OK | os.W_OK):
            status, user = node.stat(), host.user_name(os.getuid())
            group = host.group_name(status.st_gid)
            remedy = f"add {user} to the group {group} and restart the runner, or in a container use"
            remedy += f" `--group-add {status.st_gid}`."
            return Failure(
                "device-not-exposed",
                f"User {user} may not open {node}",
                [f"Its mode is {status.st_mode & 0o777:o}, owner {host.user_name(status.st_uid)}, group {group}."],
                fix_in="runner",
                remedy=remedy if status.st_mode & 0o060 == 0o060 else f"let {user} read and write it, by a udev rule.",
            )
    return None


def usable_nodes(nodes: Sequence[Path]) -> list[Path]:
    """A shared machine may let the job open only some of its devices. It raises when that is none."""
    usable = [node for node in nodes if not forbidden_node([node])]
    if not usable and (failure := forbidden_node(nodes)):
        raise failure
    return usable


def hidden(noun: str, masks: Sequence[str]) -> Failure:
    remedy = "remove the variable or correct it; it may come from the runner's .env. An empty value hides every device."
    return Failure(
        "device-hidden", f"Every {noun} is hidden by a mask", [f"{mask} is set." for mask in masks], remedy=remedy
    )


def busy(what: str, holders: Sequence[str], *evidence: str) -> Failure:
    held = [f"Held by {holder}." for holder in holders]
    return Failure(
        "device-busy",
        what,
        [*evidence, *(held or ["No holder is visible from here: it may be another user's, or in another container."])],
        fix_in="runner",
        remedy="stop what holds it (cleanup-workspace stops this runner's leftovers), or raise the wait.",
    )


def built_for(run: FrameworkRun) -> str | None:
    """The accelerator that a build of torch, TensorFlow or Paddle targets, where it says. All call a GPU alike."""
    facts = run.facts
    if not facts or run.target.probe not in ("torch", "tensorflow", "paddle"):
        return None
    words = f"{facts['version']} {facts.get('names')}"
    signs = {
        "maca": facts.get("maca") or re.search(r"metax|maca|\bMX[CN]\d", words, re.IGNORECASE),
        "rocm": facts.get("hip") or facts.get("is_rocm_build"),
        "cuda": facts.get("cuda") or facts.get("is_cuda_build"),
        "xpu": facts.get("xpu") or "+xpu" in words,
    }
    return next((name for name, sign in signs.items() if sign), "cpu")


def wrong_build(vendor: Accelerator, run: FrameworkRun, reason: str) -> Failure:
    return Failure(
        "framework-cpu-only",
        f"{run.framework} cannot use the {vendor.noun}",
        [f"{run.title} in {run.python.prefix} {reason}."],
        remedy=f"install {run.target.install}.",
    )


def check_plugin(vendor: Accelerator, run: FrameworkRun, pattern: str, plugin: str) -> Failure | None:
    """Blames a failed run on a plugin, if no installed `name==version` matches the pattern."""
    installed = (f"{name}=={version}" for name, version in run.python.distributions.items())
    if run.passed or not run.facts or any(re.search(pattern, entry) for entry in installed):
        return None
    return wrong_build(vendor, run, f"has no {plugin}, so it would run on the CPU")


def check_kernels(run: FrameworkRun, inventory: Inventory, pattern: str, otherwise: str, *facts: str) -> Failure | None:
    """Blames a failed run on a build without this architecture, if a line of its output matches the pattern."""
    symptom = line_with(pattern, run.output)
    if run.passed or not symptom:
        return None
    architectures = ", ".join(sorted({device.architecture for device in inventory.devices})) or "(unknown)"
    return Failure(
        "framework-error",
        f"{run.title} has no kernels for this GPU's architecture, {architectures}",
        [symptom, *facts],
        remedy=f"install a build that includes it, or {otherwise}.",
    )


def line_with(pattern: str, output: str) -> str:
    return next((line.strip()[:500] for line in output.splitlines() if re.search(pattern, line)), "")


def check_build(vendor: Accelerator, run: FrameworkRun) -> Failure | None:
    build = built_for(run)
    if build in (None, vendor.name):
        return None
    return wrong_build(
        vendor, run, "is a CPU-only build" if build == "cpu" else f"is built for {build}, not {vendor.name}"
    )
