"""A framework's probe, as a child that leaves nothing behind."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Mapping, Sequence

from accel_actions.system.process import Child


class ProbeProcess(Child):
    """LLVM's and Intel's OpenMP make a file named after the process, and only a full exit removes it.

    A probe leaves abruptly, or is killed while it imports. No setting turns the file off, and it must stay while the
    probe runs: it is how OpenMP notices a second copy of itself, which would abort the job too.
    """

    def __init__(self, command: Sequence[str], variables: Mapping[str, str], *, what: str) -> None:
        super().__init__(command, variables, what=what)
        file = f"/dev/shm/__KMP_REGISTERED_LIB_{self.pid}_{os.getuid()}"
        self._leftovers = [] if os.path.lexists(file) else [file]

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        while self._leftovers:
            with suppress(OSError):
                os.unlink(self._leftovers.pop())
