"""Runs a vendor's or conda's script once, in a child bash, and takes over only what it changed."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Collection, Mapping, Sequence

from accel_actions.errors import Failure
from accel_actions.job import Folder, Job, entries_in, is_list_of_folders
from accel_actions.state import Change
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
    changes: dict[str, Change]
    completed: bool  # no script ended the shell

    def apply(self, job: Job, *, leave_out: Collection[str] = ()) -> None:
        """The job may have gained folders since the scripts ran, and keeps them."""
        for name, change in self.changes.items():
            if name in leave_out:
                continue
            if not is_list_of_folders(name):
                job.set(name, change.after)
                continue
            seen, after = entries_in(change.before), entries_in(change.after)
            gained = [entry for entry in job.entries(name) if entry not in seen]
            place = next((index for index, entry in enumerate(after) if entry in seen), len(after))
            merged = dict.fromkeys([*after[:place], *gained, *after[place:]])
            # To man, an empty entry means the system's own folders.
            job.set(name, os.pathsep.join(merged) + (os.pathsep if name == "MANPATH" else ""))


def source(scripts: Sequence[Folder], job: Job, **overrides: str | None) -> Sourced:
    """Runs the scripts once a call, however often it is asked. An override of None unsets a variable for them."""
    key = tuple(map(str, scripts))
    if key not in job.sourced:
        variables = {name: value for name, value in {**job.variables, **overrides}.items() if value is not None}
        job.sourced[key] = _capture(scripts, variables)
    sourced: Sourced = job.sourced[key]
    return sourced


def _capture(scripts: Sequence[Folder], variables: Mapping[str, str]) -> Sourced:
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
        name: Change(before.get(name), value)
        for name, value in after.items()
        if before.get(name) != value and name not in _SHELL_VARIABLES and re.fullmatch(r"[A-Za-z_]\w*", name)
    }
    return Sourced(Finished(finished.returncode, "", finished.stderr), changes, completed)
