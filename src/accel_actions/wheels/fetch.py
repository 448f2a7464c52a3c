"""From a request to verified wheels in a folder."""

from __future__ import annotations

import errno
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from accel_actions.errors import BadInput, Failure
from accel_actions.job import Job
from accel_actions.reporting import Reporter
from accel_actions.results import Table
from accel_actions.system import runner
from accel_actions.system.cache import Cache
from accel_actions.system.cache_room import make_room
from accel_actions.system.interpreter import Interpreter
from accel_actions.wheels.choose import Chooser
from accel_actions.wheels.client import Client
from accel_actions.wheels.download import damaged, download, size_text
from accel_actions.wheels.releases import Asset, Releases
from accel_actions.wheels.request import Request
from accel_actions.wheels.sdk import JobSdk
from accel_actions.wheels.store import Entry, copy_and_hash, copy_intact, partial_file, remove_abandoned
from accel_actions.wheels.tags import tags_of
from accel_actions.wheels.wanted import Wanted
from accel_actions.wheels.wheel import Wheel, check_contents, read_asset_name

__all__ = ["Fetched", "Request", "fetch"]


@dataclass(frozen=True)
class Fetched:
    tag: str
    files: list[Path]
    path: Path
    cache_hit: bool  # nothing had to be downloaded
    table: Table


@dataclass
class _Item:
    wheel: Wheel
    asset: Asset
    entry: Entry
    arriving: Path  # the download, which the cache keeps once it has passed
    staged: Path  # where it waits, beside its final place, until every wheel has passed
    sha256: str = ""
    from_cache: bool = False


def fetch(request: Request, job: Job, python: Interpreter, reporter: Reporter) -> Fetched:
    sdk = JobSdk(job, request.sdk_tag)
    folder = _destination(request.path)
    chooser = Chooser(tags_of(python, job), sdk, reporter, request.prerelease)
    client = Client(request.api_url, request.token, request.input("token"))
    tag, assets = Releases(client, request, reporter).find()
    reporter.info(f"Release {tag} of {request.source}, for {chooser.python.interpreter} and {sdk}")
    chosen = _choose(request, tag, assets, chooser)
    for wheel, asset in chosen.items():
        request.pins.check(wheel, asset.sha256)
    cache = Cache(request.cache_dir)
    _make(folder)
    remove_abandoned(folder)
    with ExitStack() as stack:
        items = []
        for wheel, asset in chosen.items():
            entry = Entry(cache, asset)
            arriving, staged = (stack.enter_context(partial_file(place)) for place in (entry.folder, folder))
            items.append(_Item(wheel, asset, entry, arriving, staged))
        make_room(cache, sum(asset.size for asset in chosen.values()))
        _download([item for item in items if not _take_from_cache(item, request, reporter)], client, reporter)
        for item in items:
            _check_and_keep(item, request, reporter)
        files = [item.staged.replace(folder / item.wheel.file_name) for item in items]
    return Fetched(tag, files, folder, all(item.from_cache for item in items), _table(request, tag, items))


def _destination(path: str) -> Path:
    temporary = runner.temporary_folder()
    if not path and temporary:
        return temporary / f"wheels-{os.urandom(4).hex()}"  # a new one, so that it holds this call's wheels only
    if "\n" in path or "\r" in path:
        raise BadInput("path", "it has more than one line", "one folder")
    return Path(os.path.abspath(os.path.expanduser(path or "wheels")))


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise BadInput("path", f"{folder} cannot be made a folder", "a writable folder", [str(error)]) from None
    if not os.access(folder, os.W_OK):
        raise BadInput("path", f"{folder} cannot be written to", "a writable folder")


def _choose(request: Request, tag: str, assets: list[Asset], chooser: Chooser) -> dict[Wheel, Asset]:
    wheels = {wheel: asset for asset in assets if (wheel := read_asset_name(asset.name))}
    wanted = [item for item in request.wanted if item.applies(chooser.python.markers)]
    uploaded = [wheel for wheel, asset in wheels.items() if asset.is_uploaded]
    matches = {item: list(filter(item.matches, uploaded)) for item in wanted}
    for item in wanted:
        if not matches[item]:
            raise _not_in_release(item, request, tag, assets)
    for wheel, asset in wheels.items():
        if not asset.is_uploaded and any(item.matches(wheel) for item in wanted):
            chooser.reporter.warning(f"{asset.name} is passed over, because its upload is not finished.")
    return {wheel: wheels[wheel] for wheel in chooser.choose(matches).values()}


def _not_in_release(wanted: Wanted, request: Request, tag: str, assets: list[Asset]) -> Failure:
    names = list(map(_described, assets))
    listing = [*names[:30], f"and {len(names) - 30} more." if len(names) > 30 else ""]
    return Failure(
        "wheel-not-found",
        f"Release {tag} of {request.source} has no wheel that matches {wanted.text}",
        ["Its assets:", *listing] if assets else ["It has no assets."],
        remedy=f"correct wheels, or set {request.input('tag')} to another release or to a glob such as 'product-v*'.",
    )


def _described(asset: Asset) -> str:
    if asset.name.endswith(".whl") and not read_asset_name(asset.name):
        return f"{asset.name} (not a valid wheel name, which is PROJECT-VERSION-PYTHON-ABI-PLATFORM.whl)"
    return asset.name + ("" if asset.is_uploaded else " (its upload is not finished)")


def _take_from_cache(item: _Item, request: Request, reporter: Reporter) -> bool:
    if stored := item.entry.stored({item.asset.sha256} if item.asset.sha256 else request.pins.of(item.wheel)):
        item.from_cache, item.sha256 = copy_intact(stored, item.staged), stored.stem
        if not item.from_cache:
            reporter.warning(f"The cached copy of {item.asset.name} was damaged, so it is fetched again.")
    return item.from_cache


def _download(items: list[_Item], client: Client, reporter: Reporter) -> None:
    if not items:
        return
    reporter.info(f"Downloading {size_text(sum(item.asset.size for item in items))}")
    download({item.asset: item.arriving for item in items}, client, reporter)
    for item in items:
        item.sha256 = copy_and_hash(item.arriving, item.staged)


def _check_and_keep(item: _Item, request: Request, reporter: Reporter) -> None:
    wheel, is_verified = item.wheel, bool(item.asset.sha256 or request.pins)
    if item.asset.sha256 not in ("", item.sha256):
        raise damaged(item.asset, f"GitHub's digest: {item.asset.sha256}", f"Received:        {item.sha256}")
    request.pins.check(wheel, item.sha256)
    is_readable = check_contents(wheel, item.staged)
    if not item.from_cache and (is_verified or is_readable):
        item.entry.keep(item.arriving, item.sha256)
    if not is_readable:
        reporter.warning(f"{wheel.source} has no readable wheel metadata, so it will not install.")
    if wheel.file_name != wheel.source:
        reporter.warning(f"{wheel.source} lost its + when it was uploaded; it is saved as {wheel.file_name}.")
    if not is_verified:
        advice = f"To pin it, add this line to {request.input('sha256')}:\n{item.sha256}  {wheel.source}"
        reporter.warning(f"{wheel.source} is not verified, except for its size: GitHub has no digest for it. {advice}")


def _table(request: Request, tag: str, items: list[_Item]) -> Table:
    def row(item: _Item) -> list[str]:
        checks = {"GitHub's digest": bool(item.asset.sha256), request.input("sha256"): bool(request.pins)}
        verified = " and ".join(name for name, done in checks.items() if done) or "not verified: no digest"
        origin = "cache" if item.from_cache else "download"
        return [item.wheel.file_name, size_text(item.asset.size), origin, verified]

    return Table(f"Wheels from {request.source} {tag}", ["File", "Size", "From", "Verified by"], list(map(row, items)))
