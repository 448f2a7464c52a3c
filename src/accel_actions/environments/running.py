"""Runs the tools that make environments and install packages."""

from __future__ import annotations

from typing import Mapping, Sequence

from accel_actions.errors import Failure
from accel_actions.reporting import Reporter
from accel_actions.system.process import Argument, Deadline, Finished, run

LONGEST_INSTALL = 6 * 3600  # a framework built from source takes hours


def run_tool(
    command: Sequence[Argument], variables: Mapping[str, str], what: str, reporter: Reporter | None = None
) -> Finished:
    """With a reporter, the tool's output is shown as it comes."""
    on_line = reporter.info if reporter else None
    finished = run(command, Deadline(LONGEST_INSTALL), variables, what=what, on_line=on_line)
    finished.raise_if_disk_is_full()
    return finished


def run_installer(command: Sequence[Argument], variables: Mapping[str, str], tool: str, reporter: Reporter) -> None:
    with reporter.group(f"Installing packages with {tool}"), reporter.working("Installing"):
        finished = run_tool(command, variables, f"Installing with {tool}", reporter)
    if finished.returncode:
        remedy = "correct packages, requirements or install-args as the message above suggests."
        raise Failure("install-failed", f"{tool} could not install the packages", [finished.tail(20)], remedy=remedy)
