"""The memory test, through MACA's runtime."""

from accel_actions.probes.runtime import Runtime

if __name__ == "__main__":
    Runtime("mc").main()
