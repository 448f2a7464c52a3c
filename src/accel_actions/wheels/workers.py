"""Threads that never hold up our exit. ThreadPoolExecutor's would keep a cancelled job waiting on a silent socket."""

from __future__ import annotations

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Callable


class Workers:
    def __init__(self, limit: int) -> None:
        self.stopped = False  # a long task looks at this now and then
        self._limit = limit
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def add(self, task: Callable[[], None]) -> None:
        """A running task may add more."""
        self._tasks.put(task)

    def finish(self, now_and_then: Callable[[], None]) -> None:
        """Runs every task, or raises the first error as soon as there is one."""
        running = 0
        try:
            while running or not self._tasks.empty():
                while running < self._limit and not self._tasks.empty():
                    threading.Thread(target=self._run, args=[self._tasks.get()], daemon=True).start()
                    running += 1
                with suppress(Empty):
                    if error := self._outcomes.get(timeout=0.01):
                        raise error
                    running -= 1
                now_and_then()
        finally:
            self.stopped = True

    def _run(self, task: Callable[[], None]) -> None:
        try:
            task()
        except BaseException as error:
            self._outcomes.put(error)
        else:
            self._outcomes.put(None)
