"""What the probes of drivers have in common."""

from __future__ import annotations

import os
import threading
import traceback
from typing import Callable

from accel_actions import probes
from accel_actions.probes.findings import CallError, DeviceTest

TEST_BYTES = 2**20


class CallFailed(Exception):
    def __init__(self, call: str, code: int, name: str = "") -> None:
        self.error = CallError(call=call, code=code, name=name)


def test_each(count: int, test: Callable[[int, DeviceTest], bool]) -> None:
    """Tests all devices at once, and sends each result as it comes. `test` may note what it learns on the way."""

    def run(index: int) -> None:
        found = DeviceTest(index=index)
        try:
            found["is_right"] = test(index, found)
        except CallFailed as failed:
            found["error"] = failed.error
        except Exception:  # in a thread it would go unnoticed, and the device untested
            traceback.print_exc()
            os._exit(1)
        probes.send(tests=[found])

    threads = [threading.Thread(target=run, args=[index]) for index in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def holds_what_is_written(fill_and_read: Callable[[int], bytes]) -> bool:
    """Fills with a byte and then with its inverse, so that every bit changes and old contents cannot pass."""
    byte = os.urandom(1)[0]
    return all(fill_and_read(value) == bytes([value]) * TEST_BYTES for value in (byte, byte ^ 0xFF))
