"""The memory test, through HIP."""

from __future__ import annotations

from ctypes import c_char

from accel_actions.probes.runtime import Runtime


class Hip(Runtime):
    def name(self, index: int) -> str:
        name = (c_char * 256)()
        self.call("DeviceGetName", name, len(name), index)
        return name.value.decode(errors="replace")


if __name__ == "__main__":
    Hip("hip").main()
