"""What a compile read, and what it would have read had it been there."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Iterable, NamedTuple, Sequence

from accel_actions.build_caches.wrapper.command import Compile, escaped

_SYSTEM_FOLDERS = ("/usr/local/include", "/usr/include", f"/usr/include/{os.uname().machine}-linux-gnu")
NAMES_ITS_FILE = re.compile(rb"__FILE__|__BASE_FILE__|__builtin_FILE|source_location::current")
# As in a message, or in Cython's tracebacks.
_FILE_AND_LINE = re.compile(rb"__FILE__[^;{}#]{0,240}?__LINE__|__LINE__[\s\\,()]*__FILE__|__pyx_cfilenm ?= __FILE__")
_EMBEDS = re.compile(rb'\.(?:incbin|include)\s+\\*"')
_HEADER_NAME = re.compile(rb'[<"]([\w.+/-]+)[>"]')


class Findings(NamedTuple):
    probed: list[str]  # the names in `__has_include`
    embeds_files: bool  # through the assembler, which no list of dependencies shows
    uses_own_path: bool


def read_depfile(path: str) -> list[str]:
    with open(path, "rb") as stream:
        words = re.findall(r"(?:\\.|[^\s\\])+", os.fsdecode(stream.read()).partition(":")[2])
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) if "\\" in word or "$" in word else word for word in words]


def write_depfile(call: Compile, files: Sequence[str]) -> None:
    """The one that the build asked for."""
    if call.depfile:
        names = [escaped(file) for file in files]
        rules = [f"{' '.join(call.targets)}: " + " \\\n ".join(names)]
        rules += [f"{name}:" for name in names[1:] if call.wants_phony_targets]
        with open(call.depfile, "wb") as stream:
            stream.write(os.fsencode("\n".join(rules) + "\n"))


def scan(files: Iterable[str], own_folders: tuple[str, ...]) -> Findings:
    probed, embeds_files, uses_own_path = set(), False, False
    for file in files:
        with open(file, "rb") as stream:
            text = stream.read()
        if b"__has_include" in text or b"__has_embed" in text or b"HAS_INCLUDE" in text:
            # Every name in the file, since a macro may stand for the operator or for its operand.
            joined = re.sub(rb"\\\r?\n", b"", text)
            lines = re.findall(rb"(?mi)^.*(?:has_include|has_embed|#\s*define\s+\w+\s+[<\"]).*", joined)
            probed.update(_HEADER_NAME.findall(b" ".join(lines)))
        embeds_files = embeds_files or (b".inc" in text and bool(_EMBEDS.search(text)))
        if not uses_own_path and os.path.abspath(file).startswith(own_folders) and "-packages/" not in file:
            uses_own_path = bool(NAMES_ITS_FILE.search(_FILE_AND_LINE.sub(b"", text)))
    return Findings(sorted(map(os.fsdecode, probed)), embeds_files, uses_own_path)


def precompiled_names(source: str, forced_includes: Iterable[str]) -> list[str]:
    """gcc takes NAME.gch in place of a header that the source itself includes."""
    with open(source, "rb") as stream:
        included = re.findall(rb'(?m)^\s*#\s*include\s*[<"]([^>"]+)', stream.read())
    return [f"{name}.gch" for name in (*map(os.fsdecode, included), *forced_includes)]


def rivals(files: Sequence[str], probed: Iterable[str], search_path: Iterable[str]) -> list[str]:
    """The files that were not read, though they have the name of one that was, or that was probed for.

    ccache misses a new header that hides an old one. When this list changes, that may have happened.
    """
    read = set(files)
    folders = {folder.rstrip("/") for folder in (*search_path, *_SYSTEM_FOLDERS)}
    folders.update(os.path.dirname(file) or "." for file in files)
    names = set(probed)
    for file in files:
        folder = file = file if os.path.isabs(file) else f"./{file}"
        while folder := folder.rpartition("/")[0]:
            if folder in folders or folder[2:] in folders:
                names.add(file[len(folder) + 1 :])
    by_first_part: dict[str, list[str]] = {}
    for name in names:
        by_first_part.setdefault(name.partition("/")[0], []).append(name)
    found = [name for name in names if name.endswith(".gch") and os.path.exists(name)]  # `-include` looks here first
    for folder in folders:
        with suppress(OSError):
            for first in by_first_part.keys() & {"..", *os.listdir(folder)}:
                candidates = (f"{folder}/{name}" for name in by_first_part[first])
                found += [path for path in candidates if path not in read and os.path.exists(path)]
    return found
