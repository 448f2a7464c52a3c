"""Stops what would keep writing or keep holding a device, and names what is not ours to stop."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Sequence

from accel_actions.reporting import Reporter
from accel_actions.system import host
from accel_actions.workspace import engine
from accel_actions.workspace.containers import stop_containers
from accel_actions.workspace.elevatable import processes
from accel_actions.workspace.elevatable.processes import Ownership
from accel_actions.workspace.elevatable.tally import FolderToEmpty
from accel_actions.workspace.elevation import Root
from accel_actions.workspace.guards import Workspace


def ownership_of(workspace: Workspace, *, job_is_over: bool) -> Ownership:
    return Ownership(workspace.name, os.environ.get(processes.TRACKING_ID), host.in_container(), job_is_over)


def stop_processes(ownership: Ownership, root: Root | None, reporter: Reporter, *, dry_run: bool) -> list[str]:
    """Returns the ones that would not stop."""
    if dry_run:
        for process in processes.leftovers(ownership):
            reporter.info(f"Would stop {host.describe_process(process.pid)}.")
        return []
    survivors = processes.stop_leftovers(
        ownership, lambda pid: reporter.info(f"Stopping {host.describe_process(pid)}.")
    )
    # sudo logs every call, so it is asked only when there is a sign that it started something.
    if root and any(process.name == "sudo" for process in processes.others()):
        survivors += root.stop_leftovers(ownership)
    return [host.describe_process(pid) for pid in dict.fromkeys(survivors)]


def stop_any_containers(workspace: Workspace, reporter: Reporter, *, between_jobs: bool, dry_run: bool) -> list[str]:
    """Returns the ones that would not stop."""
    if engine.is_present():
        try:
            with engine.connect() as docker:
                return stop_containers(docker, workspace, reporter, between_jobs=between_jobs, dry_run=dry_run)
        except engine.EngineError as error:
            reporter.info(f"Leftover containers could not be checked: {error}")
    return []


def holders(targets: Sequence[FolderToEmpty]) -> list[str]:
    """The processes that we can see working in a target, or running or holding one of its files."""
    prefixes = tuple(f"{target.path}/" for target in targets)
    return [host.describe_process(process.pid) for process in processes.neighbours() if _holds(process.pid, prefixes)]


def _holds(pid: int, prefixes: tuple[str, ...]) -> bool:
    links = ["cwd", "exe"]
    with suppress(OSError):
        links += [f"fd/{name}" for name in os.listdir(f"/proc/{pid}/fd")]
    return any(f"{processes.link(pid, name)}/".startswith(prefixes) for name in links)
