"""Reasons for a framework's failure that several vendors have in common."""

from __future__ import annotations

import re

from accel_actions.accelerators.base import FrameworkRun
from accel_actions.accelerators.inventory import Fault
from accel_actions.causes import Cause


def in_workflow(cause: Cause, problem: str, *evidence: str, remedy: str) -> Fault:
    return Fault(cause, problem, evidence, remedy, fix_in="workflow")


def wrong_build(run: FrameworkRun, reason: str) -> Fault:
    problem, evidence = f"{run.framework} cannot use the {run.noun}", f"{run.title} in {run.python.prefix} {reason}."
    remedy = f"install {run.target.install}. If that build has an index of its own, set framework-index."
    return in_workflow("framework-cpu-only", problem, evidence, remedy=remedy)


def no_kernels(run: FrameworkRun, pattern: str, otherwise: str, *evidence: str) -> Fault | None:
    """Blames a failed run on a build without this architecture, if a line of its output matches the pattern."""
    symptom = line_with(pattern, run)
    if not symptom:
        return None
    architectures = ", ".join(sorted({device.architecture for device in run.inventory.devices})) or "(unknown)"
    problem = f"{run.title} has no kernels for this {run.noun}'s architecture, {architectures}"
    remedy = f"install a build that includes it, or {otherwise}."
    return in_workflow("framework-error", problem, symptom, *evidence, remedy=remedy)


def line_with(pattern: str, run: FrameworkRun) -> str:
    """A line that a failed run printed."""
    lines = [] if run.passed else run.output.splitlines()
    return next((line.strip()[:500] for line in lines if re.search(pattern, line)), "")


def installed(run: FrameworkRun, pattern: str) -> list[str]:
    """The job's packages whose `name==version` has the pattern."""
    pins = (f"{name}=={version}" for name, version in run.python.distributions.items())
    return sorted(pin for pin in pins if re.search(pattern, pin))
