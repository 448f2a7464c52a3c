"""An environment that a runner keeps between jobs, for the sake of its bytecode.

Each job resolves afresh and gets exactly what a new environment would hold. A package that the last job touched, or
that now resolves differently, is removed with its bytecode and installed again.
"""

from __future__ import annotations

import csv
import itertools
import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Sequence

from accel_actions.environments import snapshot
from accel_actions.environments.installer import Installer
from accel_actions.environments.running import run_tool
from accel_actions.environments.uv import LOCAL_FOLDER
from accel_actions.system import keeper, runner
from accel_actions.system.cache import LOCK, Cache
from accel_actions.system.cache_room import make_room
from accel_actions.system.interpreter import Interpreter, normalised

Step = Callable[[Path], None]
_LISTING = re.compile(r"(?P<site>lib[^/]*/[^/]+/site-packages)/(?P<name>[^/-]+)-[^/]+\.dist-info/RECORD")


def private_partition(cache: Cache, kind: str, *keys: object) -> Path:
    """A partition that no other running job has."""
    folders = (cache.folder(kind, *runner.trust_scope(), *keys, slot) for slot in itertools.count())
    folder = next(folder for folder in folders if keeper.holds(folder / LOCK) or cache.take(folder))
    if not keeper.holds(folder / LOCK):
        cache.keep_for_job(folder)
    make_room(cache)
    return folder


@dataclass
class _Record:
    origin: str = ""
    files: snapshot.Files = field(default_factory=dict)
    plan: dict[str, str] = field(default_factory=dict)
    packages: dict[str, list[str]] = field(default_factory=dict)  # what was installed on top, with its files
    compiled: bool = False


class KeptEnvironment:
    def __init__(self, partition: Path, origin: str, create: Step, add_pip: Step | None = None) -> None:
        """`create` makes the base, anew when `origin` changes.

        A base that needs `add_pip` is empty. Any other has packages that an install may have replaced, so it is
        rebuilt where an empty one would be mended.
        """
        self.prefix = partition / "env"
        self._file = partition / "record.json"
        self._first_downloads = partition / "downloads"
        self._origin = origin
        self._create = create
        self._add_pip = add_pip
        self._record = _Record()
        self._is_new = False
        if not self._restore():
            self._rebuild()
        if self._first_downloads.exists():
            shutil.rmtree(self._first_downloads, ignore_errors=True)
            self._record_additions()  # losing a hard link changes a file's stamp
        self._provide_pip()

    def install(self, installer: Installer, python: Interpreter, arguments: Sequence[str]) -> bool:
        """False if it already held exactly that."""
        if self._is_new:
            installer.use_private_cache_if_cold(self._first_downloads)
        plan = installer.plan(python, arguments, _local(self._record.plan))
        local = _local(plan or {})
        if plan and plan == self._record.plan and not local:
            self._compile_if_jobs_cannot(installer, python)
            return False
        if not (self._is_new or (plan is not None and self._remove_outdated(plan, local))):
            self._rebuild()
        self._provide_pip()
        as_planned = installer.install(python, arguments, rebuild=local, planned=plan is not None)
        self._record.plan, self._record.compiled = plan if plan and as_planned else {}, False
        self._record_additions()
        return True

    def _remove_outdated(self, plan: dict[str, str], local: set[str]) -> bool:
        record = self._record
        if self._add_pip:
            outdated = {name for name in record.packages if plan.get(name, "") != record.plan.get(name)}
            outdated -= {"pip"} - {*plan, *record.plan}
        elif all(plan.get(name) == record.plan.get(name) for name in {*plan, *record.plan} - local):
            outdated = set()
        else:
            return False
        return self._remove(record.files, self._files_of(outdated | local))

    def _provide_pip(self) -> None:
        if self._add_pip and "pip" not in self._record.packages:
            self._add_pip(self.prefix)
            self._record_additions()

    def _restore(self) -> bool:
        try:
            self._record = _Record(**json.loads(self._file.read_bytes()))
            if self._record.origin != self._origin or self.prefix.is_symlink():
                return False
            present = snapshot.scan(self.prefix)
            return self._remove(present, snapshot.changed(self._record.files, present))
        except (OSError, ValueError, TypeError):
            return False

    def _rebuild(self) -> None:
        self._file.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self.prefix.rename(self.prefix.with_name(f"old-{os.urandom(4).hex()}"))
        for old in self.prefix.parent.glob("old-*"):
            shutil.rmtree(old, ignore_errors=True)
        self._create(self.prefix)
        self._record, self._is_new = _Record(self._origin, snapshot.scan(self.prefix)), True
        self._save()

    def _remove(self, present: snapshot.Files, paths: set[str]) -> bool:
        """Removes every package that has one of the paths. False if a path belongs to the base."""
        packages = self._record.packages
        if not paths <= self._files_of(set(packages)):
            return False
        # Packages can share a file, so removing one may break another.
        while broken := {name for name, files in packages.items() if paths and not paths.isdisjoint(files)}:
            paths = paths | self._files_of(broken)
            for name in broken:
                del packages[name]
                self._record.plan.pop(name, None)
        self._record.files = snapshot.purge(self.prefix, self._record.files, present, paths)
        return True

    def _files_of(self, names: set[str]) -> set[str]:
        return {path for name in names for path in self._record.packages.get(name, ())}

    def _record_additions(self) -> None:
        earlier, self._record.files = self._record.files, snapshot.scan(self.prefix)
        for path in self._record.files.keys() - earlier.keys():
            if found := _LISTING.fullmatch(path):
                with (self.prefix / path).open(encoding="utf-8", newline="") as rows:
                    files = [os.path.normpath(os.path.join(found["site"], row[0])) for row in csv.reader(rows) if row]
                self._record.packages[normalised(found["name"])] = files
        self._save()

    def _compile_if_jobs_cannot(self, installer: Installer, python: Interpreter) -> None:
        """Jobs leave their bytecode as they import, unless their image forbids it. Then it is made once, on reuse."""
        if installer.job.get("PYTHONDONTWRITEBYTECODE") and not self._record.compiled:
            installer.reporter.info("Compiling bytecode, once, since PYTHONDONTWRITEBYTECODE is set.")
            command = [python.executable, "-I", "-m", "compileall", "-qq", "-j0", python.site_packages]
            run_tool(command, installer.job.variables, "Compiling bytecode", installer.reporter)
            self._record.compiled = True
            self._save()

    def _save(self) -> None:
        unfinished = self._file.with_suffix(".new")
        unfinished.write_text(json.dumps(vars(self._record)))
        unfinished.replace(self._file)


def _local(plan: dict[str, str]) -> set[str]:
    return {name for name, source in plan.items() if source == LOCAL_FOLDER}
