"""Runs a vendor's, conda's or the user's script once, in a child bash, and takes over only what it changed."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Collection, Mapping, Sequence

from accel_actions.errors import Failure
from accel_actions.job import Folder, Job, entries_in, is_list_of_folders
from accel_actions.state import Change
from accel_actions.system.process import Deadline, Finished, run

_SECONDS = 120
# Scripts get none of our arguments and no strict flags, not even from each other. They may take any descriptor and
# replace the trap, which covers `exit`; so the variables go to a private file, after each script too.
_CAPTURE = r"""
exec 1>&2
__file=$1 __scripts=("${@:2}") __statuses=()
set --
__dump() {
  set +aeux +o pipefail
  local IFS=$'\n' __name
  {
    for __name in "${__statuses[@]}"; do printf '=%s\0' "$__name"; done
    for __name in $(compgen -e); do printf '%s=%s\0' "$__name" "${!__name}"; done
  } >|"$__file"
}
trap '__status=$?; __dump; exit $__status' EXIT
for __script in "${__scripts[@]}"; do eval "source $__script"; __statuses+=($?); __dump; done
exit "${__statuses[${#__statuses[@]} - 1]}"
"""
_NAME = re.compile(r"[A-Za-z_]\w*")
_SHELL_VARIABLES = {"_", "BASH_ENV", "BASHOPTS", "OLDPWD", "PS1", "PWD", "SHELLOPTS", "SHLVL", "__status"}


@dataclass(frozen=True)
class Sourced:
    finished: Finished  # the last script's status, and what the scripts printed
    changes: dict[str, Change]
    removed: list[str]  # the variables that they unset
    statuses: list[int]  # of each script, up to one that ended the shell
    completed: bool  # none did

    def apply(self, job: Job, *, leave_out: Collection[str] = ()) -> None:
        """The job may have gained or lost folders since the scripts ran, and that stays so."""
        for name, change in self.changes.items():
            if name in leave_out:
                continue
            if not is_list_of_folders(name):
                job.set(name, change.after)
                continue
            seen, after = entries_in(change.before), entries_in(change.after)
            after = [entry for entry in after if entry not in seen or entry in job.entries(name)]
            gained = [entry for entry in job.entries(name) if entry not in seen]
            place = next((index for index, entry in enumerate(after) if entry in seen), len(after))
            merged = dict.fromkeys([*after[:place], *gained, *after[place:]])
            # To man, an empty entry means the system's own folders.
            job.set(name, os.pathsep.join(merged) + (os.pathsep if name == "MANPATH" else ""))


def source(
    scripts: Sequence[Folder | Sequence[str]], job: Job, anew: bool = False, /, **overrides: str | None
) -> Sourced:
    """Runs the scripts once a call, unless asked for `anew`. A script may come with its arguments, as a list.

    An override of None unsets a variable for them.
    """
    commands = tuple((str(script),) if isinstance(script, (str, Path)) else tuple(script) for script in scripts)
    key = (commands, *overrides)
    if anew or key not in job.sourced:
        variables = {name: value for name, value in {**job.variables, **overrides}.items() if value is not None}
        job.sourced[key] = _capture(commands, variables)
    sourced: Sourced = job.sourced[key]
    return sourced


def _capture(scripts: Sequence[Sequence[str]], variables: Mapping[str, str]) -> Sourced:
    import tempfile  # most jobs source nothing, and start sooner without it

    bash = Job(variables).which("bash")
    if not bash:
        raise Failure(
            "bash-missing",
            f"{scripts[0][0]} needs bash, which is not on PATH",
            fix_in="runner",
            remedy="install bash in the image.",
        )
    before = {name: value for name, value in variables.items() if name not in _SHELL_VARIABLES}
    with tempfile.NamedTemporaryFile() as file:
        command = [bash, "--noprofile", "--norc", "-c", _CAPTURE, "bash", file.name, *map(shlex.join, scripts)]
        finished = run(command, Deadline(_SECONDS), before, what=scripts[0][0])
        records = [record.partition("=")[::2] for record in os.fsdecode(file.read()).split("\0") if record]
    after, statuses = dict(records), [int(value) for name, value in records if not name]
    changes = {
        name: Change(before.get(name), value)
        for name, value in after.items()
        if before.get(name) != value and name not in _SHELL_VARIABLES and _NAME.fullmatch(name)
    }
    removed = sorted(filter(_NAME.fullmatch, before.keys() - after.keys()))
    return Sourced(
        Finished(finished.returncode, "", finished.stderr), changes, removed, statuses, len(statuses) == len(scripts)
    )
