"""All that a source build could read, apart from its source and other packages."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from accel_actions.environments.backend import Context
from accel_actions.environments.contents import files_for_builds, tree_digest
from accel_actions.environments.credentials import without_credentials
from accel_actions.environments.request import Request
from accel_actions.environments.workbench import sha256_of
from accel_actions.system import host
from accel_actions.system.cache import digest
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.shims import SHIMS, without_shims

# Every other variable counts.
_DIFFERS_IN_EACH_RUN = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|ACCEL_ACTIONS|INPUT|STATE)_\w+|"  # the CI job
    r"_|(OLD)?PWD|SHLVL|HOSTNAME|TMPDIR|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|"  # the process
    r"(SSH|XDG_SESSION|MEMORY_PRESSURE)_\w+|"
    r"(POD|NODE)_(NAME|IP|UID)|\w+_SERVICE_(HOST|PORT\w*)|\w+_PORT_\d+_(TCP|UDP)\w*|"  # the pod
    r"\w*((TOKEN|PASSWORD|CREDENTIALS)(_FILE)?|SECRET\w*|ACCESS_KEY_ID)|KUBECONFIG|"
    r"CCACHE_\w+|CMAKE_\w+_COMPILER_LAUNCHER|JAX_(COMPILATION|PERSISTENT)_CACHE_\w+|CUDA_CACHE_\w+|"  # caches
    r"(TRITON_CACHE|TORCH_EXTENSIONS|TORCHINDUCTOR_CACHE)_DIR|HF_(HUB|XET)_CACHE"
)
_MASK = re.compile(r"\w+_VISIBLE_(DEVICES|CHIPS)|\w+_AFFINITY_MASK")
_SETTINGS = ("config-settings", "no-build-isolation", "no-build-isolation-package", "no-binary", "only-binary")
_COMPILERS = ("cc", "c++", "nvcc", "hipcc", "icpx", "rustc")
_ABSOLUTE_PATH = re.compile(r"""(?:^|(?<=[\s:;,='"])|(?<=-[ILB])|(?<=-isystem))/(?!/)[^\s:;,'"]*""")
_SYSTEMS_OWN = re.compile(r"/(tmp|opt|usr|(usr/)?(s?bin|lib\w*|include|share)(/.*)?|(dev|proc|sys|run|etc)(/.*)?)?")
_READ_UNASKED = "/usr/local/include /usr/local/lib"


def build_inputs(context: Context, python: Interpreter, request: Request) -> dict[str, str]:
    """A hash for each, by a name that the log can show."""
    job = context.job.copy()
    job.set("PATH", os.pathsep.join(without_shims(job.entries("PATH"))))
    places, found = _Places(context, python), {}
    for name, value in job.variables.items():
        if _MASK.fullmatch(name):  # which devices it has makes no difference, but having none does
            found.update({name: "none"} if value.lower() in ("", "-1", "none", "void") else {})
        elif not (_DIFFERS_IN_EACH_RUN.fullmatch(name) or SHIMS in value or _is_a_service(name, value)):
            found[name] = places.digest(value, with_modules=name == "PYTHONPATH")
    found.update({f"--{name}": places.digest(repr(request.options.get(name))) for name in _SETTINGS})
    compilers = [*job.get("CC").split()[-1:], *job.get("CXX").split()[-1:], *_COMPILERS]
    machine = {
        "--build-constraint": [_contents(file) for file in request.values("build-constraint")],
        "the SDK": [job.state.accelerator, places.digest(job.state.sdk_path), job.state.sdk_version],
        "Python": [python.version, python.is_free_threaded, _size(python.program)],
        "a compiler": [_size(job.which(program)) for program in compilers],
        "the system's packages": [host.distribution(), _contents("/var/lib/dpkg/status")],
        "/usr/local": places.digest(_READ_UNASKED),
        "the hardware": _hardware(),
    }
    return {name: digest(name, value) for name, value in {**found, **machine}.items()}


class _Places:
    """Tells values apart by the files that they name, and not by where a runner or the pool has put those."""

    def __init__(self, context: Context, python: Interpreter) -> None:
        job, self._workbench = context.job, context.workbench
        self._workspace = job.get("GITHUB_WORKSPACE") or os.getcwd()
        self._ours = (python.prefix, str(context.cache.root))
        self._names = {
            python.prefix: "ENVIRONMENT",
            job.get("GITHUB_WORKSPACE"): "GITHUB_WORKSPACE",
            job.get("RUNNER_TEMP"): "RUNNER_TEMP",
            os.path.dirname(job.get("RUNNER_TEMP")): "WORK",
            job.get("HOME"): "HOME",
            str(context.cache.root): "CACHE",
        }
        self._is_a_checkout = self._workspace not in ("/", job.get("HOME"))

    def digest(self, text: str, *, with_modules: bool = False) -> str:
        in_workspace = re.findall(rf"{re.escape(self._workspace)}[^\s:;,'\"]*", text)
        paths = [*text.split(":"), *in_workspace, *_ABSOLUTE_PATH.findall(text)]  # the first two may have spaces
        named = dict.fromkeys(os.path.normpath(path) for path in paths if os.path.isabs(path) and os.path.exists(path))
        contents = [self._contents(place, with_modules) for place in named]
        for place in sorted((place for place in self._names if len(place) > 1), key=len, reverse=True):
            text = text.replace(place, f"${self._names[place]}")
        return digest(without_credentials(re.sub(r"(\$CACHE/[\w-]+)/\w+", r"\1", text)), [*filter(None, contents)])

    def _contents(self, place: str, with_modules: bool) -> object:
        if _SYSTEMS_OWN.fullmatch(place) or any(_is_within(place, folder) for folder in self._ours):
            return None
        if self._is_a_checkout and _is_within(place, self._workspace):
            return tree_digest(Path(place))
        if place in self._names:
            return None
        files = files_for_builds(place, [*self._ours, self._workspace], with_modules=with_modules)
        with suppress(FileNotFoundError):
            return list(zip((os.path.relpath(file, place) for file in files), self._workbench.sha256_of_each(files)))
        return os.urandom(8)  # it is changing as we look


def _is_within(place: str, folder: str) -> bool:
    return f"{place}/".startswith(f"{folder}/")


def _is_a_service(name: str, value: str) -> bool:
    return name.endswith("_PORT") and value.startswith(("tcp://", "udp://"))


def _hardware() -> object:
    """Builds look at the processor and the devices to choose what to compile for."""
    flags = re.search(r"(?m)^(flags|Features)\s*:.*", host.read(Path("/proc/cpuinfo")))
    classes = (host.DISPLAY_CLASS, host.ACCELERATOR_CLASS)
    models = {(one.number("vendor"), one.number("device")) for one in host.pci_devices() if one.base_class in classes}
    return flags and flags[0], sorted(models)


def _size(program: str | None) -> int:
    """Not its time, which differs between two installs of one release."""
    with suppress(OSError):
        return os.path.getsize(program or "")
    return 0


def _contents(file: str) -> str:
    with suppress(OSError):
        return sha256_of(Path(file))
    return ""
