"""Runs a few lines of Python in a new process, for what a process can do only once."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = "import torch, torch_keel\n"
# What pytest itself puts on the path.
FOLDERS = ("tests/helpers", "tests/device", "benchmarks")
HELPERS = [str(Path(__file__).parents[2] / folder) for folder in FOLDERS]


def command(source, prelude=PRELUDE):
    return [sys.executable, "-c", prelude + textwrap.dedent(source)]


def run_python(source, *, prelude=PRELUDE, **environment):
    """Return what `source` prints. It must exit with status 0."""
    environment = os.environ | environment
    path = [*filter(None, [environment.get("PYTHONPATH")]), *HELPERS]
    done = subprocess.run(
        command(source, prelude),
        env=environment | {"PYTHONPATH": os.pathsep.join(path)},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
