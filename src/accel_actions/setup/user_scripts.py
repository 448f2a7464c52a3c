"""The `activate` input: the user's own scripts, sourced as if the step's shell had done so first."""

from __future__ import annotations

import codecs
import os
import shlex
from string import Template
from typing import Sequence

from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.system import activation

_ACCEPTS = "one script a line, with its arguments if it takes any"
_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")


def with_earlier(lines: Sequence[str], job: Job) -> list[list[str]]:
    """Each script's whole path with its arguments, after those of the job's earlier calls."""
    scripts = [list(script) for script in job.state.scripts]
    for line in lines:
        if (script := _read(line, job)) and script not in scripts:
            scripts.append(script)
    return scripts


def apply(scripts: Sequence[Sequence[str]], job: Job) -> list[str]:
    """Setup's own environment stays the job's, whichever a script activates. Returns the names that they unset."""
    if not scripts:
        return []
    sourced = activation.source(scripts, job)
    # A script that ends the shell leaves no status of its own.
    statuses = [*sourced.statuses, *([] if sourced.completed else [sourced.finished.returncode])]
    for place, (script, status) in enumerate(zip(scripts, statuses), 1):
        if status or place == len(statuses) < len(scripts):
            problem = f"{script[0]} ended with status {status}" if status else f"{script[0]} ended the shell"
            remedy = "mend the script, or take it out of activate. Its status is that of its last command."
            raise Failure("sdk-broken", problem, [sourced.finished.tail()], remedy=remedy)
    programs = os.path.dirname(job.state.python)
    is_active = programs in job.entries("PATH")
    sourced.apply(job, leave_out=[name for name in _ENVIRONMENT_VARIABLES if f"{job.get(name)}/bin" == programs])
    if is_active:
        job.prepend("PATH", programs)
    return sourced.removed


def _read(line: str, job: Job) -> list[str]:
    try:
        words = [line] if os.path.isfile(_expanded(line, job)) else shlex.split(line, comments=True)
    except ValueError as error:
        raise BadInput("activate", f"cannot read {line!r}: {error}", _ACCEPTS) from None
    words = [_expanded(word, job) for word in (words[1:] if words[:1] in (["source"], ["."]) else words)]
    if not words:
        return []
    file = os.path.abspath(words[0])
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        raise BadInput("activate", f"there is no readable file {file}", _ACCEPTS)
    for word in words[1:]:
        if word.endswith((".sh", ";")) or word in ("&&", "||", "|") or word.startswith((">", "2>")):
            raise BadInput("activate", f"{line!r} looks like more than a script and its arguments", _ACCEPTS)
    with open(file, "rb") as script:
        text = script.read(2**20)
    if text.startswith(codecs.BOM_UTF8) or b"\r\n" in text:  # bash would go on, with wrong names and values
        raise BadInput("activate", f"{file} has Windows line endings or a byte order mark, which bash cannot read")
    return [file, *words[1:]]


def _expanded(word: str, job: Job) -> str:
    return os.path.expanduser(Template(word).safe_substitute(job.variables))
