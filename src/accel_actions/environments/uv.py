"""uv's command lines, and what they print."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Collection

from accel_actions.environments.running import run_installer, run_tool
from accel_actions.environments.uv_translation import Translation
from accel_actions.reporting import Reporter
from accel_actions.system.cache import digest
from accel_actions.system.interpreter import Interpreter

LOCAL_FOLDER = "local folder"


@dataclass
class Uv:
    program: Path
    cache: Path
    python: Interpreter
    translation: Translation
    cache_is_private: bool = False

    def forget_indexes(self) -> None:
        """uv trusts a cached listing for minutes, and pip never does. --refresh would also redo every source build."""
        for listing in (*self.cache.glob("simple-v*/**/*.rkyv"), *self.cache.glob("flat-index-v*/**/*.msgpack")):
            listing.unlink(missing_ok=True)

    def plan(self, local: Collection[str]) -> dict[str, str] | None:
        """The `local` projects are asked again what they depend on."""
        given = self.translation.given
        lines = [*given.requirements, *(f"-e {path}" for path in given.options.get("editable", ()))]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".txt", dir=self.cache.parent) as listed:
            print(*lines, sep="\n", file=listed, flush=True)
            files = [listed.name, *given.options.get("requirement", ())]
            options = ["--format=pylock.toml", "--no-header", *self.translation.resolving_flags]
            options += [f"--refresh-package={name}" for name in local]
            finished = run_tool([*self._command("compile"), *options, "--", *files], self._variables, "Resolving")
        return None if finished.returncode else _sources(finished.stdout, self.translation.options.get("hash"))

    def would_install(self) -> set[str] | None:
        finished = run_tool(self._install_command("--dry-run"), self._variables, "Resolving")
        return None if finished.returncode else set(re.findall(r"(?m)^ \+ ([\w-]+)", finished.stderr))

    def install(self, reinstall: Collection[str], reporter: Reporter) -> None:
        command = self._install_command(*(f"--reinstall-package={name}" for name in reinstall))
        run_installer(command, self._variables, "uv", reporter)

    @property
    def _variables(self) -> dict[str, str]:
        return self.translation.variables

    def _install_command(self, *options: str) -> list[str]:
        # uv builds a local folder anew only if it is on the command line, and else installs an earlier job's build.
        given, folders = self.translation.given, self.translation.folders_in_files
        editables = [*given.options.get("editable", ()), *folders.options.get("editable", ())]
        return [
            *self._command("install"),
            *options,
            # With hard links, a job that edits an installed file edits the cache.
            f"--link-mode={'hardlink' if self.cache_is_private else 'copy'}",
            *self.translation.installing_flags,
            *(f"--requirements={file}" for file in given.options.get("requirement", ())),
            *(f"--editable={path}" for path in editables),
            "--",
            *given.requirements,
            *folders.requirements,
        ]

    def _command(self, verb: str) -> list[str]:
        options = [f"--python={self.python.executable}", f"--cache-dir={self.cache}", "--color=never"]
        return [str(self.program), "pip", verb, *options]


def _sources(lock: str, pinned_hashes: Collection[str] | None) -> dict[str, str]:
    """A package's whole entry, with its files' addresses and hashes, is its identity.

    So is which of them the job pins, since only installing checks that.
    """
    sources, pinned = {}, set(pinned_hashes or ())
    for entry in lock.split("[[packages]]\n")[1:]:
        name = entry.split('"')[1]
        pins = [found in pinned for found in re.findall("[0-9a-f]{64,}", entry)]
        identity = digest(entry.strip(), pinned and (pins if any(pins) else sorted(pinned)))
        sources[name] = LOCAL_FOLDER if re.search("^directory = ", entry, re.MULTILINE) else identity
    return sources
