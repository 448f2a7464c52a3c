"""The job's environment, which each phase changes and hands to the next."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Iterable, Literal, Mapping, Union

from accel_actions.results import Exports

Folder = Union[str, Path]
Note = Literal[
    "ACCELERATOR", "FRAMEWORK", "SDK_PATH", "SDK_VERSION", "SDK_TAG", "SIMULATED_DEVICES", "ENVIRONMENT", "ENV_NAMES"
]


class Job:
    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._initial = dict(os.environ if variables is None else variables)
        self.variables = dict(self._initial)

    def get(self, name: str) -> str:
        return self.variables.get(name, "")

    def set(self, name: str, value: Folder) -> None:
        self.variables[name] = os.fspath(value)

    def set_default(self, name: str, value: Folder) -> None:
        if not self.get(name):
            self.set(name, value)

    def entries(self, name: str) -> list[str]:
        return _unique(self.get(name).split(os.pathsep))

    def prepend(self, name: str, *folders: Folder) -> None:
        """Puts the folders in front, leaving no duplicate and no empty entry (which means the working directory)."""
        if folders:
            self.set(name, os.pathsep.join(_unique([*map(str, folders), *self.entries(name)])))

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.get("PATH"))

    def remember(self, note: Note, value: Folder) -> None:
        """Leaves a note for the job's later steps."""
        if value or self.recall(note):
            self.set(f"ACCEL_ACTIONS_{note}", value)

    def recall(self, note: Note) -> str:
        return self.get(f"ACCEL_ACTIONS_{note}")

    def dropped_from_path(self) -> list[str]:
        """What a script took off PATH. Exports cannot: a runner only ever adds to it."""
        return [folder for folder in Job(self._initial).entries("PATH") if folder not in self.entries("PATH")]

    def exports(self) -> Exports:
        changed = {name: value for name, value in self.variables.items() if self._initial.get(name) != value}
        changed.pop("PATH", None)
        before = Job(self._initial).entries("PATH")
        return Exports(changed, _moved_to_front(before, self.entries("PATH")))


def _unique(entries: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(entry for entry in entries if entry))


def _moved_to_front(before: list[str], after: list[str]) -> list[str]:
    """The shortest head of `after` that gives its order when put in front of `before`: a runner can only prepend."""
    for length in range(len(after)):
        tail = after[length:]
        if tail == [entry for entry in before if entry in tail]:
            return after[:length]
    return after
