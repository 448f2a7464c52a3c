"""A venv that also sees the packages of the Python beneath it, which may itself be a venv or conda's."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from accel_actions.environments.installed import distributions
from accel_actions.environments.snapshot import folders_of
from accel_actions.system.interpreter import Interpreter

_BASE_FILE = "zzz-accel-actions-base.pth"  # it sorts last, so that the job's editable installs come before the base
_START = "_accel_actions_layer"
_PYTHON_SCRIPT = re.compile(rb"#!(?:/\S*/python[\d.]*t?(?: -\w+)?|/bin/sh\n'''exec' .*python.*\n' ''')\n")


def show_base(python: Interpreter, base: Interpreter) -> None:
    shutil.copyfile(Path(__file__).with_name("layer_start.py"), Path(python.site_packages, f"{_START}.py"))
    hide_replaced(python)
    settings = Path(python.prefix, "pip.conf")
    if os.path.exists(f"{base.prefix}/pip.conf") and not os.path.lexists(settings):
        settings.symlink_to(f"{base.prefix}/pip.conf")


def hide_replaced(python: Interpreter) -> None:
    folders = [folder for folder in python.site_folders if not folder.startswith(f"{python.prefix}/")]
    line = f"import {_START}; {_START}.add_base({folders!a}, {_replaced(python, folders)!a})\n"
    Path(python.site_packages, _BASE_FILE).write_text(line)


def is_layer(python: Interpreter) -> bool:
    return Path(python.site_packages, _BASE_FILE).exists()


def add_uv(python: Interpreter, program: str) -> None:
    script = Path(__file__).with_name("uv_in_layer.py").read_text().replace('"the real program"', ascii(program))
    _write_script(Path(python.prefix, "bin/uv"), python, script.encode())


def add_commands(python: Interpreter, base: Interpreter) -> None:
    """The base's own `pytest` would start the base's Python, and miss the job's packages."""
    folders = [f"{site.rpartition('/lib')[0]}/bin" for site in base.site_folders]
    for script in (script for folder in dict.fromkeys(folders) for script in Path(folder).glob("*")):
        copy = Path(python.prefix, "bin", script.name)
        with suppress(OSError):
            if script.is_file() and not script.is_symlink() and not os.path.lexists(copy):
                with script.open("rb") as stream:
                    found = _PYTHON_SCRIPT.match(stream.read(1024))
                if found and _starts(found[0], base):
                    _write_script(copy, python, script.read_bytes()[found.end() :])


def _replaced(python: Interpreter, folders: Sequence[str]) -> dict[str, list[str]]:
    """What is left in sight of the base's packages that the job has its own of, by folder."""
    own, hidden = distributions([python.site_packages]), set()
    for old in (one for name, one in distributions(folders).items() if name in own and name != "pip"):
        files = {path for path in old.files() if not path.startswith("../")}
        packages = {os.path.dirname(path) for path in files if path.endswith("/__init__.py")}
        known = files | folders_of(files)
        for path in (*packages, *(path for path in files if path.endswith((".py", ".so", ".pth")))):
            if packages.isdisjoint(folders_of([path])):
                place = old.info.parent / path
                inside = [f"{path}/{file.name}" for file in place.glob("*") if file.name != "__pycache__"]
                if known.issuperset(inside):  # or else other packages have files in it
                    hidden.add((str(place.parent), place.name if path.endswith(".pth") else place.name.split(".")[0]))
    return {folder: sorted(name for other, name in hidden if other == folder) for folder, _ in hidden}


def _starts(header: bytes, base: Interpreter) -> bool:
    named = re.search(r"/[^\"'\n]*/python[\d.]*t?", os.fsdecode(header).replace("#!/bin/sh", ""))
    return named is not None and os.path.realpath(named[0]) == os.path.realpath(base.executable)


def _write_script(file: Path, python: Interpreter, code: bytes) -> None:
    """The kernel takes only a short first line, with no space in it."""
    plain = os.fsencode(f"#!{python.executable}\n")
    by_shell = os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(python.executable)} \"$0\" \"$@\"\n' '''\n")
    file.write_bytes((plain if len(plain) < 128 and b" " not in plain else by_shell) + code)
    file.chmod(0o755)
