"""Calls setup-accelerator, and looks at the environment as a later step would."""

import subprocess
import sys
from pathlib import Path


def setup(job, packages="", env=None, **inputs):
    inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
    return job.uses("setup-accelerator", {"accelerator": "cpu", "packages": packages, **inputs}, env)


def version(job, module):
    return job.run(f"python -c 'import {module}; print({module}.VERSION)'").stdout.strip()


def frozen(job):
    return job.run("pip freeze").ok().stdout.split()


def site(job):
    return next(Path(job.env["VIRTUAL_ENV"]).glob("lib/*/site-packages"))


def new_venv(folder):
    """Gives its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/*/site-packages"))
