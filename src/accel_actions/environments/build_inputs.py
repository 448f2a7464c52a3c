"""All that a source build could read, apart from its source and other packages."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from accel_actions.environments.contents import tree_digest
from accel_actions.environments.credentials import without_credentials
from accel_actions.environments.request import Request
from accel_actions.environments.workbench import sha256_of
from accel_actions.job import Job
from accel_actions.system import host
from accel_actions.system.cache import digest
from accel_actions.system.interpreter import Interpreter

# Every other variable counts.
_DIFFERS_IN_EACH_RUN = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|ACCEL_ACTIONS|INPUT|STATE)_\w+|"  # the CI job
    r"_|(OLD)?PWD|SHLVL|HOSTNAME|TMPDIR|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|"  # the process
    r"(SSH|XDG_SESSION|MEMORY_PRESSURE)_\w+|"
    r"(POD|NODE)_(NAME|IP|UID)|\w+_SERVICE_(HOST|PORT\w*)|\w+_PORT_\d+_(TCP|UDP)\w*|"  # the pod
    r"\w*(TOKEN|PASSWORD|SECRET\w*|ACCESS_KEY_ID)|"
    r"CCACHE_\w+|CMAKE_\w+_COMPILER_LAUNCHER|JAX_(COMPILATION|PERSISTENT)_CACHE_\w+|CUDA_CACHE_\w+|"  # caches
    r"(TRITON_CACHE|TORCH_EXTENSIONS|TORCHINDUCTOR_CACHE)_DIR|HF_(HUB|XET)_CACHE"
)
_MASK = re.compile(r"\w+_VISIBLE_(DEVICES|CHIPS)|\w+_AFFINITY_MASK")
_SETTINGS = ("config-settings", "no-build-isolation", "no-build-isolation-package", "no-binary", "only-binary")
_SHIMS = "compiler-shims"


def build_inputs(job: Job, python: Interpreter, request: Request, cache_root: Path) -> dict[str, str]:
    """A hash for each, by a name that the log can show."""
    places = {python.prefix: "ENVIRONMENT", **{job.get(name): name for name in ("GITHUB_WORKSPACE", "RUNNER_TEMP")}}
    places.update({os.path.dirname(job.get("RUNNER_TEMP")): "WORK", job.get("HOME"): "HOME", str(cache_root): "CACHE"})
    path = [folder for folder in job.entries("PATH") if os.path.basename(folder) != _SHIMS]

    def anywhere(text: str) -> str:
        """The same on another runner, and in another environment of the pool."""
        for place in sorted((place for place in places if len(place) > 1), key=len, reverse=True):
            text = text.replace(place, f"${places[place]}")
        return without_credentials(re.sub(r"(\$CACHE/[\w-]+)/\w+", r"\1", text))

    variables = {**job.variables, "PATH": os.pathsep.join(path)}
    found: dict[str, object] = {}
    for name, value in variables.items():
        if _MASK.fullmatch(name):  # which devices it has makes no difference, but having none does
            found.update({name: "none"} if value.lower() in ("", "-1", "none", "void") else {})
        elif not (_DIFFERS_IN_EACH_RUN.fullmatch(name) or _SHIMS in value or _is_a_service(name, value)):
            found[name] = [anywhere(value), _checked_out(value, job, python)]
    for name in _SETTINGS:
        text = repr(request.options.get(name))
        found[f"--{name}"] = [anywhere(text), _checked_out(text, job, python)]
    found["--build-constraint"] = [_contents(file) for file in request.values("build-constraint")]
    found["the SDK"] = [job.state.accelerator, anywhere(job.state.sdk_path), job.state.sdk_version]
    found["Python"] = [python.version, python.is_free_threaded, _size(python.program)]
    programs = [
        *job.get("CC").split()[-1:],
        *job.get("CXX").split()[-1:],
        "cc",
        "c++",
        "nvcc",
        "hipcc",
        "icpx",
        "rustc",
    ]
    found["a compiler"] = [_size(Job({"PATH": variables["PATH"]}).which(program)) for program in programs]
    found["the system's packages"] = [host.distribution(), _contents("/var/lib/dpkg/status")]
    found["the hardware"] = _hardware()
    return {name: digest(name, value) for name, value in found.items()}


def _is_a_service(name: str, value: str) -> bool:
    return name.endswith("_PORT") and value.startswith(("tcp://", "udp://"))


def _checked_out(value: str, job: Job, python: Interpreter) -> list[str]:
    """The contents of the places in the workspace that a value names, such as a library of headers."""
    workspace = job.get("GITHUB_WORKSPACE") or os.getcwd()
    if workspace in ("/", job.get("HOME")):
        return []
    places = re.findall(rf"{re.escape(workspace)}(?![^/\s:;,'\"])[^\s:;,'\"]*", value)
    return [tree_digest(Path(place)) for place in places if not place.startswith(python.prefix)]


def _hardware() -> object:
    """Builds look at the processor and the devices to choose what to compile for."""
    flags = re.search(r"(?m)^(flags|Features)\s*:.*", host.read(Path("/proc/cpuinfo")))
    devices = map(host.PciDevice, host.glob("/sys/bus/pci/devices/*"))
    classes = (host.DISPLAY_CLASS, host.ACCELERATOR_CLASS)
    models = {(one.number("vendor"), one.number("device")) for one in devices if one.base_class in classes}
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
