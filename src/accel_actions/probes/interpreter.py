"""Runs in the job's Python and describes it, importing none of its packages. Arguments: modules to look for."""

import _imp
import os
import site
import sys


def location(module: str) -> "str | None":
    """As importlib.util.find_spec does it. Importing that, or json, would double the time of this script."""
    for finder in sys.meta_path:
        try:
            spec = finder.find_spec(module, None)
        except Exception:
            continue
        if spec:
            # A bare folder with the same name, such as a source checkout, is found as a namespace package.
            return os.path.dirname(spec.origin) if spec.origin and spec.has_location else None
    return None


sys.path = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]
description = {
    "executable": sys.executable,
    "version": ".".join(map(str, sys.version_info[:3])),
    "prefix": sys.prefix,
    "is_venv": sys.prefix != sys.base_prefix,
    "standard_library": os.path.dirname(os.__file__),
    "site_packages": site.getsitepackages()[0],
    "path": sys.path,
    "site_folders": [folder for folder in sys.path if folder.endswith(("/site-packages", "/dist-packages"))],
    "base_prefix": sys.base_prefix,
    "is_free_threaded": "t" in getattr(sys, "abiflags", ""),
    "extension_suffix": _imp.extension_suffixes()[0],
    "modules": {module: folder for module, folder in zip(sys.argv[1:], map(location, sys.argv[1:])) if folder},
}
print("\n@@accel-actions@@" + ascii(description))
