"""Downloads assets in parallel, and a large one in parallel ranges."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Mapping

from requests import Response

from accel_actions.errors import Failure
from accel_actions.reporting import Reporter
from accel_actions.system.process import TimedOut
from accel_actions.wheels.client import Client, NotFound
from accel_actions.wheels.releases import Asset
from accel_actions.wheels.retry import CutShort, TryAgain, retrying
from accel_actions.wheels.workers import Workers

CONNECTIONS = 8
SMALLEST_RANGE = 4 * 2**20
STALLED_SECONDS = 600  # longer than all of one piece's retries
_BLOCK = 2**18


def download(files: Mapping[Asset, Path], client: Client, reporter: Reporter) -> None:
    """Fills each file with exactly its asset's number of bytes."""
    workers = Workers(CONNECTIONS)
    transfers = [_Transfer(asset, file, client, workers, reporter) for asset, file in files.items()]
    workers.finish(_Progress(transfers, sum(asset.size for asset in files), reporter).look)


def size_text(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def damaged(asset: Asset, *evidence: str) -> Failure:
    remedy = "run the job again. If it recurs, look for a proxy that alters downloads, or upload the asset again."
    problem = f"{asset.name} did not arrive as GitHub describes it"
    return Failure("download-damaged", problem, evidence, fix_in="runner", remedy=remedy)


@dataclass
class _Piece:
    start: int
    end: int
    position: int
    shortcut: str = ""  # the signed URL that the first piece got, which spares the API. A retry never uses it.


class _Transfer:
    """The first piece asks for a range. The others are started only once the server has shown that it serves one."""

    def __init__(self, asset: Asset, file: Path, client: Client, workers: Workers, reporter: Reporter) -> None:
        self._asset = asset
        self._file = file
        self._client = client
        self._workers = workers
        self._reporter = reporter
        self._ranges_work = True
        self._count = max(1, min(CONNECTIONS, asset.size // SMALLEST_RANGE))
        self._is_divided = False
        self.pieces: list[_Piece] = []
        file.touch()
        self._start(0)

    def _start(self, index: int, shortcut: str = "") -> None:
        start, end = (self._asset.size * edge // self._count for edge in (index, index + 1))
        piece = _Piece(start, end, start, shortcut)
        self.pieces.append(piece)
        self._workers.add(partial(retrying, self._asset.name, partial(self._attempt, piece), self._reporter))

    def _attempt(self, piece: _Piece) -> None:
        if self._workers.stopped:
            return
        url, piece.shortcut, before = piece.shortcut or self._asset.url, "", piece.position
        headers = {"Accept": "application/octet-stream", "Accept-Encoding": "identity"}
        if self._ranges_work and piece.end - piece.position < self._asset.size:
            headers["Range"] = f"bytes={piece.position}-{piece.end - 1}"
        try:
            with self._client.get(url, headers) as response:
                offset = self._offset_of(response, piece)
                self._divide(response)
                self._receive(response, offset, piece)
        except NotFound:
            problem = f"{self._asset.name} was deleted or replaced a moment ago, or this job may not download it"
            evidence = ["GitHub answered 404, as it also does to a caller with no access.", self._client.token_note]
            raise Failure("wheel-not-found", problem, evidence, remedy="run the job again.") from None
        except TryAgain as error:
            if piece.position == before:
                raise
            if piece.position < piece.end:
                raise CutShort(str(error)) from None

    def _offset_of(self, response: Response, piece: _Piece) -> int:
        """Where in the file the response's body begins."""
        if response.status_code == 200:
            self._check_size(response.headers.get("Content-Length", ""))
            return 0
        served = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        if response.status_code == 206 and served and int(served[1]) == piece.position:
            self._check_size(served[2])
            return piece.position
        self._ranges_work = False
        raise TryAgain("the server did not send the range that was asked for.")

    def _check_size(self, announced: str) -> None:
        if announced.isdigit() and int(announced) != self._asset.size:
            raise damaged(self._asset, f"It should have {self._asset.size} bytes, and the server has {announced}.")

    def _divide(self, response: Response) -> None:
        if self._is_divided:
            return
        self._is_divided = True
        if response.status_code == 200:
            self.pieces[0].end = self._asset.size
            return
        for index in range(1, self._count):
            self._start(index, response.url)

    def _receive(self, response: Response, offset: int, piece: _Piece) -> None:
        with self._file.open("r+b") as stream:
            stream.seek(piece.position)
            while piece.position < piece.end:
                # A server that ignores ranges sends again what we already have.
                limit = piece.position if offset < piece.position else piece.end
                data = response.raw.read(min(_BLOCK, limit - offset))
                if self._workers.stopped:
                    return
                if not data:
                    raise TryAgain(f"the transfer ended after {offset} of {self._asset.size} bytes.")
                if offset == piece.position:
                    piece.position += stream.write(data)
                offset += len(data)
        if offset == self._asset.size and response.raw.read(1):
            raise damaged(self._asset, f"It should have {self._asset.size} bytes, and the server sent more.")


class _Progress:
    def __init__(self, transfers: list[_Transfer], total: int, reporter: Reporter) -> None:
        self._transfers = transfers
        self._total = total
        self._reporter = reporter
        self._done = 0
        self._started = self._advanced = time.monotonic()

    def look(self) -> None:
        now = time.monotonic()
        done = sum(piece.position - piece.start for transfer in self._transfers for piece in transfer.pieces)
        if done > self._done:
            self._done, self._advanced = done, now
        elif now - self._advanced > STALLED_SECONDS:  # a trickle never trips the socket's time-out
            raise TimedOut("The download")
        rate = done / max(now - self._started, 0.001)
        self._reporter.progress(f"Downloaded {size_text(done)} of {size_text(self._total)} at {size_text(rate)}/s")
