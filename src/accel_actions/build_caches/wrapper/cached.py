"""One compile: from the cache if all that it read is unchanged, else run exactly as it was given, and stored."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import NamedTuple

from accel_actions.build_caches.wrapper import headers
from accel_actions.build_caches.wrapper.command import Compile
from accel_actions.build_caches.wrapper.dry_run import DryRun, UncacheableError, dry_run_of
from accel_actions.build_caches.wrapper.settings import Settings
from accel_actions.build_caches.wrapper.store import OBJECT, Store

_WHEREABOUTS = "whereabouts"  # an object that depends on this file is reused only in the same folders


class Record(NamedTuple):
    stdout: str
    stderr: str
    files: list[str]
    probed: list[str]
    rivals: list[str]


def compile_cached(call: Compile, settings: Settings) -> int | None:
    """The exit status, or None if the call has yet to be run, as it cannot be cached."""
    with suppress(UncacheableError, OSError), tempfile.TemporaryDirectory(prefix="accel-compile-") as scratch:
        dry = dry_run_of(call, scratch, settings.job_folder)
        dry.folders.link_in(scratch)
        store = Store(settings, scratch, dry.key)
        store.write(_WHEREABOUTS, dry.folders.whereabouts())
        may_read_trusted = settings.trusted_store and not os.environ.get("CCACHE_DIR")
        for trusted in (True, False) if may_read_trusted else (False,):
            if _reuse(call, dry, scratch, store.get(trusted=trusted)):
                settings.tally("hit")
                return 0
        return _compile(call, dry, scratch, store, settings)
    return None


def _reuse(call: Compile, dry: DryRun, scratch: str, stored: bytes) -> bool:
    try:
        record = Record(*json.loads(stored))
    except ValueError:
        return False
    files = [dry.folders.real(file) for file in record.files]
    if _rivals(dry, files, record.probed) != record.rivals:
        return False
    headers.write_depfile(call, files)
    draft = f"{call.output}.{os.getpid()}"
    shutil.copyfile(os.path.join(scratch, OBJECT), draft)
    os.replace(draft, call.output)
    _show(os.fsencode(record.stdout), os.fsencode(record.stderr))
    return True


def _compile(call: Compile, dry: DryRun, scratch: str, store: Store, settings: Settings) -> int:
    depfile, included = os.path.join(scratch, "real.d"), os.path.join(scratch, "included")
    command = [*os.environ.get("CCACHE_PREFIX", "").split(), call.compiler, *call.arguments, "-o", call.output]
    command += ["-MD", "-MF", depfile, "-MT", "object", *(["-fpch-deps"] if dry.is_gcc else [])]
    variables = {**os.environ, "TMPDIR": scratch}
    if dry.clang_passes > 1:  # its depfile has the host's pass alone
        variables.update(CC_PRINT_HEADERS="1", CC_PRINT_HEADERS_FILE=included)
    done = subprocess.run(command, env=variables, capture_output=True, close_fds=False)  # make's job server stays open
    if done.returncode:
        _show(done.stdout, done.stderr)
        return done.returncode if done.returncode > 0 else 128 - done.returncode
    files = headers.read_depfile(depfile)
    if dry.clang_passes > 1:
        with open(included, "rb") as stream:
            files += os.fsdecode(stream.read()).splitlines()
    files = [file for file in dict.fromkeys([call.source, *files]) if not file.startswith(scratch)]
    headers.write_depfile(call, files)
    _show(done.stdout, done.stderr)
    outcome = "uncacheable"
    with suppress(UncacheableError, OSError):
        _keep(call, dry, scratch, store, files, done)
        outcome = "miss"
    settings.tally(outcome)
    return 0


def _keep(
    call: Compile, dry: DryRun, scratch: str, store: Store, files: list[str], done: subprocess.CompletedProcess[bytes]
) -> None:
    own = (os.environ.get("GITHUB_WORKSPACE"), os.getcwd(), os.path.dirname(os.path.abspath(call.source)))
    found = headers.scan(files, tuple(f"{folder}/" for folder in own if folder))
    probed = found.probed + headers.precompiled_names(call.source, dry.forced_includes)
    portable = [dry.folders.portable(file) for file in files]
    rivals = _rivals(dry, [dry.folders.real(file) for file in portable], probed)
    record = Record(os.fsdecode(done.stdout), os.fsdecode(done.stderr), portable, probed, rivals)
    shutil.copyfile(call.output, os.path.join(scratch, OBJECT))
    if found.embeds_files or any(os.stat(file).st_ctime_ns >= store.began for file in files):  # it changed meanwhile
        raise UncacheableError
    # What a precompiled header read is listed only if it was made with -MD, and then the header itself is too.
    listed = {os.path.abspath(file) for file in files}
    if any(os.path.abspath(dry.folders.real(name[:-4])) not in listed for name in rivals if name.endswith(".gch")):
        raise UncacheableError
    stays_here = found.uses_own_path or any(map(os.path.isabs, portable))
    store.put(json.dumps(record), [*portable, *([_WHEREABOUTS] if stays_here else [])])


def _rivals(dry: DryRun, files: list[str], probed: list[str]) -> list[str]:
    return sorted(set(map(dry.folders.portable, headers.rivals(files, probed, dry.search_path))))


def _show(stdout: bytes, stderr: bytes) -> None:
    for stream, data in ((sys.stdout, stdout), (sys.stderr, stderr)):
        if data:
            stream.buffer.write(data)
            stream.buffer.flush()
