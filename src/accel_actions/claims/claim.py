"""A job's claim: making it, changing it and giving it up."""

from __future__ import annotations

import hashlib
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Iterator, NamedTuple

from accel_actions.accelerators.base import Accelerator
from accel_actions.claims import folder
from accel_actions.claims.board import Board
from accel_actions.claims.candidates import Candidates
from accel_actions.claims.request import Request
from accel_actions.claims.waiting import Waiter
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.results import Result, Table
from accel_actions.state import Change, Claim
from accel_actions.system import caller, runner

_A_COMMAND = "command"


class Claimed(NamedTuple):
    result: Result
    descriptors: list[int]  # of the locks


@contextmanager
def claiming(
    vendor: Accelerator, job: Job, request: Request, reporter: Reporter, *, for_command: bool = False
) -> Iterator[Claimed]:
    """Narrows the job to its devices. They are the job's if the block ends well; a command's only for the block."""
    top = folder.open_shared(vendor, job)
    depth, only = _enter(top, job)
    if for_command and (held := _board(top, depth).held_by_job()):
        depth, only = depth + 1, held
    folder.make(_level(top, depth))
    with closing(_board(top, depth)) as board:
        candidates = Candidates(vendor, job, request.requirements, only)
        held = candidates.own = [] if for_command else board.held_by_job()
        candidates.look(board.holders())
        names = Waiter(board, candidates, request, reporter).get(held)
        for fault in candidates.rejected:
            (reporter.info if fault.fix_in == "workflow" else reporter.warning)(f"Passed over: {fault.problem}.")
        masking = candidates.masking(names)
        exported = {name: Change(job.variables.get(name), value) for name, value in masking.items()}
        job.variables.update(masking)
        holder = _A_COMMAND if for_command else _this_job()
        job.state = replace(job.state, claim=Claim(holder, caller.describe(), depth, sorted(names), exported))
        rows = [[str(device.id), device.name, device.identity] for device in candidates.devices(names)]
        table = Table("Claimed devices", ["Id on the runner", "Name", "Identity"], rows)
        yield Claimed(Result({"device-masks": masking[candidates.inventory.mask_variable]}, [table]), board.descriptors)
        if not for_command:
            board.give_to_keeper()


def release(job: Job, reporter: Reporter) -> None:
    claim = job.state.claim
    board = _board(folder.locate(job), claim.depth)
    held = board.held_by_job()
    board.release(held)
    reporter.info(f"Released {len(held)} of the devices." if held else "This job holds no device.")
    if claim.holder == _this_job():
        job.take_back(claim.exported)
        # Later steps must not see devices that others may now have. A person's shell goes back to how it was.
        hidden = {name: Change(job.variables.get(name), "") for name in claim.exported if runner.on_github()}
        job.variables.update(dict.fromkeys(hidden, ""))
        job.state = replace(job.state, claim=replace(claim, devices=(), exported=hidden))


def _enter(top: Path, job: Job) -> tuple[int, list[str]]:
    """Gives the job back its runner's mask, unless it runs inside another's claim, whose devices it then divides."""
    claim = job.state.claim
    holders = _board(top, claim.depth).holders()
    if claim.holder != _this_job() and claim.title in map(holders.get, claim.devices):
        return claim.depth + 1, list(claim.devices)
    job.take_back(claim.exported)
    return claim.depth, []


def _board(top: Path, depth: int) -> Board:
    return Board(_level(top, depth), caller.describe())


def _level(top: Path, depth: int) -> Path:
    return top / f"within-{depth}" if depth else top


def _this_job() -> str:
    return hashlib.sha256(ascii(caller.current()[1:]).encode()).hexdigest()[:12]
