"""The keeper itself, run as a script with the standard library alone. See keeper.py."""

from __future__ import annotations

import fcntl
import os
import resource
import socket
import struct
import sys
from contextlib import suppress

_SECONDS_BETWEEN_LOOKS = 0.05


def is_running(pid: int, started: str) -> bool:
    try:
        if not started:  # /proc does not show it
            os.kill(pid, 0)
            return True
        with open(f"/proc/{pid}/stat", "rb") as stream:
            fields = stream.read().rpartition(b")")[2].decode().split()
        return fields[19] == started and fields[0] != "Z"
    except OSError as error:
        return not isinstance(error, (FileNotFoundError, ProcessLookupError))


def answer(listener: socket.socket, connection: socket.socket, held: dict[str, int], our_job: str) -> None:
    if sys.platform == "linux":
        _, user, _ = struct.unpack("3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user != os.geteuid():
            return
    connection.settimeout(5)
    message, attached, _, _ = connection.recvmsg(256, socket.CMSG_LEN(4))
    verb, file, job = message.decode().split()
    if verb == "end" or job != our_job:  # the runner's next job has begun
        listener.close()
        for descriptor in held.values():
            os.close(descriptor)
        sys.exit()
    if verb == "hold":
        (descriptor,) = struct.unpack("i", attached[0][2])
        if file in held:
            os.close(held[file])
        held[file] = descriptor
    is_held = file in held
    if verb == "release" and is_held:
        fcntl.flock(held[file], fcntl.LOCK_UN)
        os.close(held.pop(file))
    connection.send(b"y" if is_held else b"n")


def main(descriptor: str, pid: str, started: str, job: str) -> None:
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("accel-keeper")
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if os.fork():
        os._exit(0)
    os.dup2(1, 0)  # the script is in the action's folder, which may be in the workspace
    listener = socket.socket(fileno=int(descriptor))
    listener.settimeout(_SECONDS_BETWEEN_LOOKS)
    held: dict[str, int] = {}
    while is_running(int(pid), started):
        with suppress(OSError, ValueError, IndexError), listener.accept()[0] as connection:
            answer(listener, connection, held, job)


if __name__ == "__main__":
    main(*sys.argv[1:])
