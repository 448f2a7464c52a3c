"""The user's variables, which win over the vendor's: `env`, and what the job's own steps changed between calls."""

from __future__ import annotations

import os
import re
from itertools import takewhile
from typing import Iterator, Sequence

from accel_actions.errors import BadInput
from accel_actions.job import Job, added_entries, entries_in, is_list_of_folders
from accel_actions.setup.env_lines import REFERENCE
from accel_actions.state import Assignment

_LOADERS_OWN = ("ORIGIN", "LIB", "PLATFORM")


def with_earlier(assignments: Sequence[Assignment], job: Job) -> list[Assignment]:
    earlier = [Assignment(name, job.get(name)) for name in job.state.env_names if name in job.variables]
    merged: list[Assignment] = []
    for new in (*earlier, *job.state.env, *_changed_by_steps(job), *assignments):
        merged = [old for old in merged if old != new and (new.place != "whole" or old.name != new.name)]
        merged.append(new)
    return merged


def _changed_by_steps(job: Job) -> Iterator[Assignment]:
    for name, change in job.state.exported.items():
        if job.get(name) == change.after:
            continue
        ours, entries = set(added_entries(change)), job.entries(name)
        theirs = set(entries) - set(entries_in(change.after))
        if name != "PATH" and not (is_list_of_folders(name) and ours and ours <= set(entries)):
            yield Assignment(name, job.get(name))
        elif front := list(takewhile(theirs.__contains__, entries)):
            yield Assignment(name, os.pathsep.join(front), "front")


def apply(assignments: Sequence[Assignment], job: Job, *, is_final: bool = False) -> None:
    """A value may name a variable that setup has yet to set, such as CUDA_HOME. It waits until it `is_final`."""
    for name, value, place, expands in assignments:
        values = []
        for part in [value] if place == "whole" else re.split(r":(?![^{]*\})", value):
            try:
                values.append(_expanded(part, job) if expands else part)
            except KeyError as unset:
                if is_final:
                    problem = f"{name} uses ${unset.args[0]}, which is not set"
                    raise BadInput("env", problem, "a value in single quotes, if the $ is meant as it is") from None
        folders = entries_in(os.pathsep.join(values))
        if place == "front":
            job.prepend(name, *folders)
        elif place == "back" and folders:
            job.set(name, os.pathsep.join(dict.fromkeys([*job.entries(name), *folders])))
        elif place == "whole" and values and name != "PATH":
            job.set(name, values[0])


def _expanded(text: str, job: Job) -> str:
    def value_of(found: re.Match[str]) -> str:
        name, otherwise = found[1] or found[2], found[3]
        if otherwise is not None:
            return job.get(name) or _expanded(otherwise, job)
        if name in _LOADERS_OWN and not job.get(name):
            return found[0]
        if not job.variables[name] and text.startswith("/", found.end()):  # it would name a folder of the system
            raise KeyError(name)
        return job.get(name)

    home = job.get("HOME") or os.path.expanduser("~")
    return re.sub("^~(?=/|$)", lambda _: home, REFERENCE.sub(value_of, text))
