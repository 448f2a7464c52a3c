"""What every vendor's module provides. A vendor inherits from the Protocol to get its defaults."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Mapping, Protocol, Sequence

from accel_actions.accelerators.builds import Builds
from accel_actions.errors import Failure
from accel_actions.job import Job
from accel_actions.system.interpreter import Interpreter
from accel_actions.system.process import Deadline


class Presence(enum.IntEnum):
    ABSENT = 0
    ON_THE_BUS = 1  # the machine has it, but perhaps not this container
    EXPOSED = 2


@dataclass(frozen=True)
class Sdk:
    path: Path
    version: str  # empty when it does not say
    has_compiler: bool = True
    is_ours: bool = False  # install-sdk put it there


@dataclass(frozen=True)
class Setup:
    """What the job asked of setup-accelerator, and what it has to work with."""

    sdk: Sdk | None
    python: Interpreter | None
    sdk_was_named: bool = False
    frameworks: Sequence[str] = ()  # named, or else installed; Keras appears as its backend
    simulated_devices: int = 0


@dataclass
class Device:
    id: int
    name: str
    memory: int | None = None  # MiB; None is unknown
    free_memory: int | None = None
    architecture: str = ""
    computed: bool = False  # a kernel ran on it at driver level
    holders: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    name_is_known: bool = True  # if not, a framework may supply it


@dataclass
class Inventory:
    """The devices that this job can see, after the vendor's masks."""

    devices: list[Device]
    driver_version: str = ""
    simulated: bool = False
    notes: list[str] = field(default_factory=list)  # evidence for a count that is too low, such as a mask
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # added to the `report` output
    passed_over: int = 0  # devices that a framework may see but that do not count, such as an integrated GPU
    doubt: Failure | None = None  # stands unless a framework computes on the device after all


@dataclass(frozen=True)
class Target:
    """How a framework reaches this accelerator."""

    probe: str  # a module in probes/frameworks
    device: str  # the framework's own name for the device
    install: str = ""  # what to install when the build is wrong
    variables: Mapping[str, str] = field(default_factory=dict)
    must_be_default: bool = True  # work that nobody places must land on it too
    sees_every_device: bool = True
    keras_uses_it: bool = True  # false where Keras needs a distribution strategy to reach the device


@dataclass(frozen=True)
class FrameworkRun:
    """What a framework's probe found."""

    framework: str
    target: Target
    python: Interpreter
    facts: Mapping[str, Any]  # empty when the import failed
    output: str  # its error and all that it logged
    passed: bool

    @property
    def title(self) -> str:
        return f"{self.framework} {self.facts.get('version', '')}".strip()


class Accelerator(Protocol):
    name: str
    builds: Builds
    noun: str  # "GPU", as in "JAX cannot use the GPU"
    aliases: Sequence[str] = ()
    has_sdk: bool = True
    can_simulate: bool = False
    exclusive: bool = False  # one process owns it, so a framework may not even be imported beside another
    listing_is_final: bool = True  # if not, a framework that computes has the last word on how many there are

    def presence(self, job: Job) -> Presence:
        """For `auto`. It looks at hardware only, quickly, and loads no vendor library."""

    def sdk_folders(self, job: Job, python: Interpreter | None) -> Iterable[Path]:
        """Where an SDK may be, best first."""
        return ()

    def sdk_at(self, folder: Path, job: Job) -> Sdk | None:
        return None

    def sdk_packages(self, version: str) -> Sequence[str]:
        """The conda-forge packages for `install-sdk`, if there are any."""
        return ()

    def activate(self, job: Job, setup: Setup) -> None:
        """Sets the vendor's variables. It also runs, on a copy of the job, before packages are installed."""
        return

    def finish_setup(self, job: Job, setup: Setup) -> None:
        """Runs once, last: sets the variables that depend on installed packages, and fails if one is missing."""
        return

    def inventory(self, job: Job, deadline: Deadline) -> Inventory:
        """At least one device, a doubt, or a Failure that says why not. `device-busy` is tried again."""

    def target(self, framework: str, job: Job, python: Interpreter) -> Target | None:
        """None when the framework has no way to use this accelerator."""

    def explain(self, run: FrameworkRun, job: Job, inventory: Inventory) -> Failure | None:
        """Names the cause of a failed run, or rejects one that passed on another vendor's device."""
        return None
