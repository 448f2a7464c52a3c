"""Runs a vendor's or conda's script once, in a child bash, and takes over only what it changed."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Iterable, Mapping, Sequence

from accel_actions.errors import Failure
from accel_actions.job import Folder, Job
from accel_actions.system.process import Deadline, Finished, run

_SECONDS = 120
# Scripts get no arguments and no strict flags, and their own output goes to stderr. The trap also covers `exit`.
_CAPTURE = r"""
exec 9>&1 1>&2
__dump() { local IFS=$'\n' __name; for __name in $(compgen -e); do printf '%s=%s\0' "$__name" "${!__name}" >&9; done; }
trap '__status=$?; set +eu; __dump; exit $__status' EXIT
__scripts=("$@")
set --
for __script in "${__scripts[@]}"; do source "$__script"; __last=$?; done
printf '__COMPLETED=1\0' >&9
exit $__last
"""
_SHELL_VARIABLES = {"_", "BASH_ENV", "BASHOPTS", "OLDPWD", "PS1", "PWD", "SHELLOPTS", "SHLVL"}


@dataclass(frozen=True)
class Sourced:
    finished: Finished  # the last script's status, and what the scripts printed
    changes: dict[str, str]
    completed: bool  # no script ended the shell

    def apply(self, job: Job, *, leave_out: Iterable[str] = ()) -> None:
        skipped = set(leave_out)
        for name, value in self.changes.items():
            if name in skipped:
                continue
            job.set(name, value)
            if name.endswith(("PATH", "_FILENAMES")):
                # To man, an empty entry means the system's own folders.
                ending = os.pathsep if name == "MANPATH" else ""
                job.set(name, os.pathsep.join(job.entries(name)) + ending)


def source(scripts: Sequence[Folder], variables: Mapping[str, str]) -> Sourced:
    bash = Job(variables).which("bash")
    if not bash:
        raise Failure(
            "bash-missing",
            f"{os.fspath(scripts[0])} needs bash, which is not on PATH",
            fix_in="runner",
            remedy="install bash in the image.",
        )
    before = {name: value for name, value in variables.items() if name not in _SHELL_VARIABLES}
    command = [bash, "--noprofile", "--norc", "-c", _CAPTURE, "bash", *map(str, scripts)]
    finished = run(command, Deadline(_SECONDS), before, what=os.fspath(scripts[0]))
    after = dict(record.partition("=")[::2] for record in finished.stdout.split("\0") if record)
    completed = bool(after.pop("__COMPLETED", ""))
    changes = {
        name: value
        for name, value in after.items()
        if before.get(name) != value and name not in _SHELL_VARIABLES and re.fullmatch(r"[A-Za-z_]\w*", name)
    }
    return Sourced(Finished(finished.returncode, "", finished.stderr), changes, completed)
