"""Runs at each start of a layered venv's Python, and adds the base's packages but for those that the job replaced."""

import os
import site
import sys
from importlib import machinery

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)


class Hiding(machinery.FileFinder):
    hidden: "list[str]"

    def find_spec(self, fullname: str, target: object = None) -> "machinery.ModuleSpec | None":
        return None if fullname.rpartition(".")[2] in self.hidden else super().find_spec(fullname)


def add_base(folders: "list[str]", hidden: "dict[str, list[str]]") -> None:
    """`hidden` has the modules and .pth files to pass over in each folder."""
    # An editable install's finder comes after sys.path, where the base's older copy would win.
    editables = [finder for finder in sys.meta_path if getattr(finder, "__module__", "").startswith("__editable__")]
    if folders and folders[0] not in sys.path:
        sys.meta_path[:] = [*editables, *(finder for finder in sys.meta_path if finder not in editables)]
    for folder, names in hidden.items():
        sys.path_importer_cache[folder] = finder = Hiding(folder, *_LOADERS)
        finder.hidden = names
    for folder in folders:
        if folder not in sys.path and os.path.isdir(folder):
            sys.path.append(folder)
            for name in sorted(os.listdir(folder)):
                if name.endswith(".pth") and name[0] != "." and name not in hidden.get(folder, ()):
                    site.addpackage(folder, name, None)
