"""Runs the named benchmarks, or all of them. One whose real part is missing says so."""

import importlib
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent / "src"))
everything = sorted(file.stem for file in Path(__file__).parent.glob("[a-z]*.py") if file.stem != "harness")
for name in sys.argv[1:] or everything:
    print(f"\n== {name}", flush=True)
    try:
        importlib.import_module(f"benchmarks.{name}").main()
    except pytest.skip.Exception as reason:
        print(f"skipped: {reason}")
