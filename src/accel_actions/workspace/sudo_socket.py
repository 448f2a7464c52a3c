"""Reaches the Docker engine for a user whose jobs say `sudo docker`."""

from __future__ import annotations

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from socket import AF_UNIX, SHUT_RDWR, socket
from threading import Thread
from typing import Iterator

from accel_actions.system import process
from accel_actions.workspace.sudo import VARIABLES, NotElevated, through_sudo


@contextmanager
def relayed(address: str) -> Iterator[str]:
    """Gives a private address. Docker's own client, run as root, carries each connection to it on to `address`."""
    docker = through_sudo("docker", "--host", address)
    trial = process.run([*docker, "version", "--format={{.Server.Version}}"], process.Deadline(30), VARIABLES, cwd="/")
    if trial.returncode:
        raise NotElevated(trial.tail(1))
    # TMPDIR may be in the workspace, or too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="accel-actions-", dir="/tmp") as folder, socket(AF_UNIX) as listener:
        listener.bind(f"{folder}/engine")
        listener.listen()
        Thread(target=_serve, args=(listener, [*docker, "system", "dial-stdio"]), daemon=True).start()
        try:
            yield f"unix://{folder}/engine"
        finally:
            listener.shutdown(SHUT_RDWR)


def _serve(listener: socket, relay: list[str]) -> None:
    """Each relay ends with its connection, and so with us."""
    with suppress(OSError):
        while True:
            with listener.accept()[0] as connection:
                fd = connection.fileno()
                subprocess.Popen(relay, stdin=fd, stdout=fd, stderr=subprocess.DEVNULL, env=VARIABLES, cwd="/")
