"""Who holds which device, and who waits. Only flocks count, so whatever a killed job leaves means nothing.

A device is claimed while its file is locked, and a place in the queue is taken while its file is. Files are reused and
never removed. Whoever looks at a lock, or takes one, first locks the folder, so that looking never gets in the way.
"""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Collection, Iterable, Iterator, NamedTuple, Sequence
from urllib.parse import quote, unquote

from accel_actions.claims.folder import make, making_for_everyone
from accel_actions.errors import Failure
from accel_actions.system import host, keeper
from accel_actions.system.process import Deadline

_DEVICE, _PLACE = "device-", "queue-"
_FAULTY = "It failed its last test."
_SECONDS_FOR_A_TURN = 30
_TICKET_SECONDS = 15
_SECONDS_TO_RESTORE = 0.15


class Ticket(NamedTuple):
    number: int
    job: str
    needs: int
    devices: Sequence[str]  # those that it could use, which nobody who came later may take
    until: float  # each try renews it, so a waiter that is suspended soon stops holding up the queue


class Board:
    """What it has locked is released when it is closed, unless the job's keeper was given it."""

    def __init__(self, folder: Path, job: str) -> None:
        self._folder = folder
        self._job = job
        self._taken: dict[str, int] = {}
        self._place: int | None = None
        self._number = 0

    def take(self, count: int, ready: Sequence[str], reserved: Sequence[str]) -> list[str]:
        """`count` of the ready devices, or none. The first call joins the queue; later ones keep that place."""
        self._make_files(ready)
        with self._turn():
            queue = self._queue()
            self._number = self._number or max((ticket.number for ticket in queue), default=0) + 1
            if self._place is None or not os.fstat(self._place).st_nlink:
                self.leave_queue()
                self._place = self._free_place()
            promised = {device for ticket in queue if ticket.number < self._number for device in ticket.devices}
            free = [device for device in ready if device not in promised and self._holder(device) is None]
            free.sort(key=lambda device: host.read(self.file(device)) == _FAULTY)
            chosen = free[:count] if len(free) >= count else []
            for device in chosen:
                self._taken[device] = self._open(self.file(device))
                fcntl.flock(self._taken[device], fcntl.LOCK_EX | fcntl.LOCK_NB)
                _write(self._taken[device], self._job)
            # While it tests what it took, those behind it may have the rest.
            ticket = Ticket(self._number, self._job, count, [] if chosen else reserved, time.time() + _TICKET_SECONDS)
            _write(self._place, json.dumps(ticket))
        return chosen

    def put_back(self, faulty: Collection[str] = ()) -> None:
        """Later jobs try the faulty ones last, since a test that hangs is slow."""
        while self._taken:
            device, descriptor = self._taken.popitem()
            if device in faulty:
                _write(descriptor, _FAULTY)
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a command's children may have copies
            os.close(descriptor)

    def leave_queue(self) -> None:
        if self._place is not None:
            os.close(self._place)
            self._place = None

    def close(self) -> None:
        self.leave_queue()
        self.put_back()

    @property
    def descriptors(self) -> list[int]:
        return list(self._taken.values())

    def give_to_keeper(self) -> None:
        for device, descriptor in list(self._taken.items()):
            keeper.hold(descriptor, restore=True)
            os.close(self._taken.pop(device))

    def held_by_job(self) -> list[str]:
        return [device for device in self.holders() if keeper.holds(self.file(device))]

    def release(self, devices: Iterable[str]) -> None:
        for device in devices:
            keeper.release(self.file(device))

    def holders(self) -> dict[str, str]:
        """The job that has each claimed device."""
        if not self._folder.is_dir():
            return {}
        with self._turn():
            found = {device: self._holder(device) for device in self._named(_DEVICE)}
        return {device: job for device, job in found.items() if job is not None}

    def waiting(self) -> list[Ticket]:
        with self._turn():
            return [ticket for ticket in self._queue() if ticket.devices]

    def file(self, device: str) -> Path:
        return self._folder / f"{_DEVICE}{quote(device, safe=':')}"

    def _make_files(self, devices: Sequence[str]) -> None:
        """If one is missing because a job tidied it away, its holder's keeper gets time to lock it again."""
        if missing := [file for file in map(self.file, devices) if not os.path.lexists(file)]:
            time.sleep(_SECONDS_TO_RESTORE)
            with self._turn():
                for file in missing:
                    os.close(self._open(file))

    def _holder(self, device: str) -> str | None:
        return _text_if_locked(self.file(device))

    def _queue(self) -> list[Ticket]:
        tickets = []
        for name in self._named(_PLACE):
            with suppress(ValueError, TypeError):
                tickets.append(Ticket(*json.loads(_text_if_locked(self._folder / f"{_PLACE}{name}") or "")))
        return sorted(ticket for ticket in tickets if ticket.until > time.time())

    def _named(self, prefix: str) -> list[str]:
        return sorted(unquote(name[len(prefix) :]) for name in os.listdir(self._folder) if name.startswith(prefix))

    def _free_place(self) -> int:
        files = (self._folder / f"{_PLACE}{number}" for number in itertools.count())
        descriptor = self._open(next(file for file in files if _text_if_locked(file) is None))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return descriptor

    def _open(self, file: Path) -> int:
        """In a folder that everyone can write to, the kernel may refuse O_CREAT on another user's file."""
        return os.open(file, os.O_RDWR | os.O_NOFOLLOW | (0 if os.path.lexists(file) else os.O_CREAT), 0o666)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._folder.is_dir():
            make(self._folder)
        with making_for_everyone(self._folder):
            descriptor, deadline = os.open(self._folder, os.O_RDONLY), Deadline(_SECONDS_FOR_A_TURN)
            try:
                while not _lock(descriptor, fcntl.LOCK_EX):
                    if not deadline.remaining:
                        problem = f"Another process has kept {self._folder} locked for {deadline.seconds} s"
                        remedy = "find it with `lslocks`, and let it go on or stop it."
                        raise Failure("claims-folder", problem, fix_in="runner", remedy=remedy)
                    time.sleep(0.001)
                yield
            finally:
                os.close(descriptor)


def _lock(descriptor: int, kind: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        return True
    return False


def _text_if_locked(file: Path) -> str | None:
    with suppress(FileNotFoundError):
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return None if _lock(descriptor, fcntl.LOCK_SH) else os.fsdecode(os.read(descriptor, 2**16)).strip()
        finally:
            os.close(descriptor)
    return None


def _write(descriptor: int, text: str) -> None:
    os.ftruncate(descriptor, os.pwrite(descriptor, os.fsencode(text), 0))
