"""Stops the containers that jobs in this workspace left running."""

from __future__ import annotations

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import PurePath
from typing import Any, Callable, Dict

from accel_actions.reporting import Reporter
from accel_actions.workspace.elevatable.mounts import is_within
from accel_actions.workspace.elevatable.processes import GRACE_SECONDS
from accel_actions.workspace.engine import Engine
from accel_actions.workspace.guards import Workspace

Container = Dict[str, Any]
_ROUNDS = 3


def stop_containers(
    engine: Engine, workspace: Workspace, reporter: Reporter, *, between_jobs: bool, dry_run: bool
) -> list[str]:
    """Returns the ones that would not stop."""
    spellings = (workspace.path, PurePath(workspace.name))
    survivors = []
    for host_path in dict.fromkeys(filter(None, map(engine.host_path, spellings))):
        is_ours = partial(_is_leftover, engine, host_path, between_jobs)
        ours = list(filter(is_ours, engine.running))
        for container in engine.running:
            if container not in (*ours, *engine.own) and _binds_within(container, host_path):
                reporter.info(f"Leaving {_describe(container)} alone: it is a job container or a service.")
        if dry_run:
            for container in ours:
                reporter.info(f"Would stop {_describe(container)}, once the engine proves to see this workspace.")
        elif ours and engine.sees(workspace.path, host_path):
            survivors += _stop(engine, is_ours, reporter)
        else:
            for container in ours:
                reporter.warning(f"Leaving {_describe(container)} alone: its {host_path} is not this workspace.")
    return survivors


def _is_leftover(engine: Engine, host_path: PurePath, between_jobs: bool, container: Container) -> bool:
    is_this_one = any(container["Id"] == own["Id"] for own in engine.own)
    return not is_this_one and _binds_within(container, host_path) and (between_jobs or not _is_the_runners(container))


def _binds_within(container: Container, folder: PurePath) -> bool:
    binds = [mount for mount in container["Mounts"] or () if mount["Type"] == "bind"]
    return any(is_within(PurePath(mount["Source"]), folder) for mount in binds)


def _is_the_runners(container: Container) -> bool:
    """They have a label with no value: six hex digits, or through the container hooks, the runner's name in hex."""
    return any(re.fullmatch("[0-9a-f]{2,}", name) and not value for name, value in (container["Labels"] or {}).items())


def _stop(engine: Engine, is_ours: Callable[[Container], bool], reporter: Reporter) -> list[str]:
    """Looks again after each round, since a container may start another as it ends."""
    errors = {}

    def stop(container: Container) -> None:
        reporter.info(f"Stopping {_describe(container)}.")
        try:
            engine.api.stop(container["Id"], timeout=GRACE_SECONDS)
        except OSError as error:
            errors[container["Id"]] = str(error)

    def look() -> list[Container]:
        return list(filter(is_ours, engine.api.containers()))

    with ThreadPoolExecutor(8) as pool:
        for _ in range(_ROUNDS):
            if not list(pool.map(stop, look())):
                return []
    return [f"{_describe(one)}: {errors.get(one['Id'], 'something keeps starting it')}" for one in look()]


def _describe(container: Container) -> str:
    return f"container {container['Id'][:12]} ({' '.join(container['Names'] or ()).lstrip('/')}, {container['Image']})"
