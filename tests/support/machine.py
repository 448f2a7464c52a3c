"""A synthetic /sys, /proc, /dev and SDK tree, which the product reads through ACCEL_ACTIONS_SYSROOT."""

from pathlib import Path


def write(path, text="", executable=False):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if executable:
        path.chmod(0o755)
    return path


def script(path, body):
    return write(path, f"#!/bin/sh\n{body}\n", executable=True)


class Machine:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)

    def path(self, absolute):
        return self.root / absolute.lstrip("/")

    def file(self, absolute, text=""):
        return write(self.path(absolute), text)

    def node(self, absolute, mode=0o666):
        node = self.file(absolute)
        node.chmod(mode)
        return node

    def pci(self, address, vendor, device, kind=0x030200, **details):
        """Text in `details` becomes a link, such as `driver`; a number becomes a file."""
        folder = f"/sys/bus/pci/devices/{address}"
        for name, value in {"vendor": vendor, "device": device, "class": kind, **details}.items():
            if isinstance(value, str):
                self.path(f"{folder}/{name}").symlink_to(f"../../{value}")
            else:
                self.file(f"{folder}/{name}", f"{value:#06x}\n")

    def make_container(self):
        self.file("/.dockerenv")
