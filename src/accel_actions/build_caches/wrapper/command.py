"""A compiler's command line that makes one object from one source file."""

from __future__ import annotations

import os
from typing import NamedTuple, Sequence

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu", ".hip", ".sycl", ".maca")
_COMPILES = {"-c", "--compile", "-dc", "--device-c"}
_NOT_FOR_AN_OBJECT = {"-E", "-S", "-M", "-MM", "-###", "--dryrun", "-fsyntax-only", "-v", "--verbose", "-Xcompiler=-v"}
_TAKE_ANOTHER_TOOLS_OPTION = ("-X", "--compiler-options", "--ptxas-options")
_NVCC_SPELLINGS = {
    "--output-file": "-o",
    "--generate-dependencies-with-compile": "-MD",
    "--generate-nonsystem-dependencies-with-compile": "-MMD",
    "--dependency-output": "-MF",
    "--dependency-target-name": "-MT",
    "--generate-dependency-targets": "-MP",
}


class Compile(NamedTuple):
    compiler: str
    arguments: list[str]  # without the output and the options for dependencies
    source: str
    output: str
    depfile: str  # empty if none was asked for
    targets: list[str]
    wants_phony_targets: bool

    @property
    def is_nvcc(self) -> bool:
        return "nvcc" in os.path.basename(self.compiler)


def compile_in(compiler: str, given: Sequence[str]) -> Compile | None:
    arguments, own, flags, targets, values = [], [], set(), [], {}
    words = iter(given)
    for word in words:
        option = _NVCC_SPELLINGS.get(word, word)
        if option in ("-MD", "-MMD", "-MP"):
            flags.add(option)
        elif option == "-o" or option[:3] in ("-MF", "-MT", "-MQ"):
            value = values[option[:3]] = option[3:].lstrip("=") or next(words, "")
            targets += {"-MT": [value], "-MQ": [escaped(value)]}.get(option[:3], [])
        elif word.startswith(_TAKE_ANOTHER_TOOLS_OPTION) and "=" not in word:
            arguments += [word, next(words, "")]
        else:
            arguments.append(word)
            own.append(word)
    sources = [word for word in own if word.endswith(_SOURCES) and not word.startswith("-")]
    if len(sources) != 1 or _COMPILES.isdisjoint(own) or not _NOT_FOR_AN_OBJECT.isdisjoint(own):
        return None
    if ".cudafe1." in sources[0]:  # an nvcc that is not wrapped runs the host's compiler on a temporary file
        return None
    # `-oFILE` names an output too, but among nvcc's and clang's options it cannot be told from others.
    if "-o" not in values and any(word.startswith(("-o", "--output", "@")) for word in own):
        return None
    output = values.get("-o", os.path.splitext(os.path.basename(sources[0]))[0] + ".o")
    if not output.endswith((".o", ".obj", ".lo", ".os")) or os.path.islink(output):
        return None
    depfile = values.get("-MF", os.path.splitext(output)[0] + ".d") if flags - {"-MP"} else ""
    # Ours lists the system's headers for -MMD too, and make must not stop when an environment's have gone.
    is_phony = bool(flags & {"-MP", "-MMD"})
    return Compile(compiler, arguments, sources[0], output, depfile, targets or [escaped(output)], is_phony)


def escaped(path: str) -> str:
    """As make reads it."""
    return path.replace("$", "$$").replace("#", r"\#").replace(" ", r"\ ")
