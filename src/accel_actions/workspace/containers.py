"""Stops the containers that jobs in this workspace left running."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath
from typing import Any, Dict

from accel_actions.reporting import Reporter
from accel_actions.workspace.engine import Engine
from accel_actions.workspace.guards import Workspace
from accel_actions.workspace.standalone.mounts import is_within
from accel_actions.workspace.standalone.processes import GRACE_SECONDS

Container = Dict[str, Any]


def stop_containers(
    engine: Engine, workspace: Workspace, reporter: Reporter, *, between_jobs: bool, dry_run: bool
) -> list[str]:
    """Returns the ones that would not stop."""
    spellings = (workspace.path, PurePath(workspace.name))
    survivors = []
    for host_path in dict.fromkeys(filter(None, map(engine.host_path, spellings))):
        ours = []
        for container in engine.running:
            if container in engine.own or not _binds_within(container, host_path):
                continue
            if _is_the_runners(container) and not between_jobs:
                reporter.info(f"Leaving {_describe(container)} alone: it is a job container or a service.")
            else:
                ours.append(container)
        if dry_run:
            for container in ours:
                reporter.info(f"Would stop {_describe(container)}, once the engine proves to see this workspace.")
        elif ours and engine.sees(workspace.path, host_path):
            survivors += _stop(engine, ours, reporter)
        else:
            for container in ours:
                reporter.warning(f"Leaving {_describe(container)} alone: its {host_path} is not this workspace.")
    return survivors


def _binds_within(container: Container, folder: PurePath) -> bool:
    binds = [mount for mount in container["Mounts"] or () if mount["Type"] == "bind"]
    return any(is_within(PurePath(mount["Source"]), folder) for mount in binds)


def _is_the_runners(container: Container) -> bool:
    """They have a label with no value: six hex digits, or through the container hooks, the runner's name in hex."""
    return any(re.fullmatch("[0-9a-f]{2,}", name) and not value for name, value in (container["Labels"] or {}).items())


def _stop(engine: Engine, containers: list[Container], reporter: Reporter) -> list[str]:
    def stop(container: Container) -> str:
        reporter.info(f"Stopping {_describe(container)}.")
        try:
            engine.api.stop(container["Id"], timeout=GRACE_SECONDS)
        except OSError as error:
            return str(error)
        return "it is running again"

    with ThreadPoolExecutor(8) as pool:
        reasons = list(pool.map(stop, containers))
    running = {container["Id"] for container in engine.api.containers()}
    return [f"{_describe(one)}: {reason}" for one, reason in zip(containers, reasons) if one["Id"] in running]


def _describe(container: Container) -> str:
    return f"container {container['Id'][:12]} ({' '.join(container['Names'] or ()).lstrip('/')}, {container['Image']})"
