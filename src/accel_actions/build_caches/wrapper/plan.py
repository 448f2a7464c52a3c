"""What a compile depends on besides its headers, learnt from the driver's own dry run.

That shows the flags from variables, response files and wrapper scripts, what `native` means, and each program.
"""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from contextlib import suppress
from typing import Iterator, NamedTuple

from accel_actions.build_caches.wrapper.command import Compile
from accel_actions.build_caches.wrapper.folders import Folders
from accel_actions.build_caches.wrapper.settings import SHIMS, find_program, write_whole

_WORD = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^\s"])+')
_OPTION_AND_PATH = re.compile(r"(-[ILB]|-i(?:system|quote|dirafter)|-(?!D)[\w-]+=|)(.*)", re.DOTALL)
_DIFFERS_EACH_TIME = re.compile(r"tmpxft_|-cuid=|-fsycl-unique-prefix=")
# These read or write more than sources and the object.
_UNCACHEABLE = re.compile(
    r"-+(f(auto-)?profile|fbranch-prob|ftest-coverage|fcoverage-mapping|coverage-(notes|data)|g?split-dwarf|save-temps|"
    r"f?stack-usage|fdump|fcallgraph|f(device-)?time-trace|fsave-opt|opt-record|fopt-info.*=|aux-info|serialize-diag|"
    r"fplugin|fpass-plugin|fmodules(-ts)?$|fmodule-|fthinlto-index|M[MDF]*$|dependency-file|a[cdghlmns]*=|keep$)"
)
_GCC_DRIVER = re.compile(r"(.*-)?(gcc|cc|[gc]\+\+|clang(\+\+)?)(-[\d.]+)?")
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_LARGE = 2**20


class UncacheableError(Exception):
    pass


class Plan(NamedTuple):
    key: str
    folders: Folders
    search_path: list[str]  # every folder that the command names, of which some are searched for headers
    is_gcc: bool
    clang_passes: int


def plan_for(call: Compile, scratch: str, job_folder: str) -> Plan:
    dry_run = "--dryrun" if call.is_nvcc else "-###"
    commands = list(_commands([call.compiler, *call.arguments, dry_run], scratch))
    # (text, path): the text counts as it is, and the path by what it holds or where it leads.
    parts = [(word, "") for word in call.arguments if "/" not in word]
    parts += [(name, entry or ".") for name in _INCLUDE_VARIABLES for entry in _entries(name)]
    toolchains, programs = [], [call.compiler, *(command[0] for command in commands)]
    for program in dict.fromkeys(programs):
        if program == call.compiler or _GCC_DRIVER.fullmatch(os.path.basename(program)):
            toolchains += [os.path.dirname(os.path.dirname(path)) for path in (program, os.path.realpath(program))]
    for command in commands:
        parts += [_part(word) for word in command[1:] if scratch not in word and not _DIFFERS_EACH_TIME.search(word)]
    if any(_UNCACHEABLE.match(text) for text, _ in parts):
        raise UncacheableError
    paths = list(dict.fromkeys(path for _, path in parts if path))
    files = {path: _digest(path, job_folder) for path in {*paths, *programs} if os.path.isfile(path)}
    named = [path for path in paths if path not in files and (os.path.isabs(path) or os.path.isdir(path))]
    places = [*named, *(os.path.dirname(path) for path in paths if path in files), *toolchains]
    # gcc names a system header by its real path, if that is shorter.
    places += [os.path.realpath(place) for place in places if os.path.isabs(place)]
    folders = Folders(places)
    facts = [
        _name_in_workspace(call.source),
        [(os.path.basename(program), files[program]) for program in programs],
        [(text, path and folders.portable(path), files.get(path)) for text, path in parts],
        [folders.portable(place) for place in places],
    ]
    is_gcc = not call.is_nvcc and os.path.basename(commands[0][0]) in ("cc1", "cc1plus")
    clang_passes = sum("-cc1" in command for command in commands)
    if not (call.is_nvcc or is_gcc or clang_passes):
        raise UncacheableError
    return Plan(hashlib.sha256(ascii(facts).encode()).hexdigest(), folders, named, is_gcc, clang_passes)


def _commands(dry_run: list[str], scratch: str) -> Iterator[list[str]]:
    """Each program that would run, by its path, with its arguments."""
    command = [*dry_run, "-o", os.path.join(scratch, "dry.o")]
    variables = {**os.environ, "TMPDIR": scratch}
    done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    text = os.fsdecode(done.stderr)
    lines = re.findall(r"(?m)^(?:#\$)? (?!\(in-process\)|rm )(.+)", text)
    if done.returncode or not lines or (text.startswith("#$") and "tmpxft_" not in text):  # nvcc keeps its files
        raise UncacheableError
    for line in lines:
        if assignment := re.fullmatch(r"(\w+)=(.*)", line):
            variables[assignment[1]] = assignment[2]
            continue
        name, *words = (_unquoted(word) for word in _WORD.findall(line))
        name = re.sub(r"\$(\w+)", lambda found: variables.get(found[1], ""), name)
        name = os.path.basename(name) if os.path.dirname(name).endswith(SHIMS) else name
        program = find_program(name, variables["PATH"].split(os.pathsep))
        if not program:
            raise UncacheableError
        if os.path.basename(program) == "cicc":
            words.append(f"{variables.get('NVVMIR_LIBRARY_DIR')}/libdevice.10.bc")
        yield [program, *words]
        if "-c" in words and _GCC_DRIVER.fullmatch(os.path.basename(program)):  # a host compiler has a driver too
            if "-v" in words:  # what it prints is then wanted, and has paths
                raise UncacheableError
            tuning = [word for word in words if word.startswith(("-m", "-B"))]
            yield from _commands([program, *tuning, "-###", "-c", "-x", "c++", os.devnull], scratch)


def _unquoted(word: str) -> str:
    return re.sub(r'\\(["\\$])|"', r"\1", word) if '"' in word else word


def _part(word: str) -> tuple[str, str]:
    option, path = _OPTION_AND_PATH.findall(word)[0]
    if option.endswith("prefix-map="):
        old, _, new = path.partition("=")
        return option + new, old
    is_path = os.path.isabs(path) or (not path.startswith("-") and os.path.exists(path) and path != "c++")
    return (option, path) if is_path else (word, "")


def _entries(variable: str) -> list[str]:
    return os.environ[variable].split(os.pathsep) if os.environ.get(variable) else []


def _name_in_workspace(source: str) -> str:
    """Two of a project's files may be alike, but their objects must differ: a GPU's are registered under their path."""
    workspace = os.environ.get("GITHUB_WORKSPACE", "")
    path = os.path.abspath(source)
    return path[len(workspace) :] if workspace and path.startswith(f"{workspace}/") else os.path.basename(path)


def _digest(path: str, job_folder: str) -> str:
    """A toolkit is hundreds of megabytes, so a job reads each large file once."""
    status = os.stat(path)
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = os.path.join(job_folder, "-".join(map(str, ("digest", *identity))))
    with suppress(OSError), open(note) as text:
        return text.read()
    digest = hashlib.sha256()
    with open(path, "rb") as stream:
        for block in iter(lambda: stream.read(_LARGE), b""):
            digest.update(block)
    if status.st_size > _LARGE:
        write_whole(note, digest.hexdigest())
    return digest.hexdigest()
