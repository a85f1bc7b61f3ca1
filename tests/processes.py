"""Runs a few lines of Python in a new process, for what a process can do only once."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import torch, torch_keel\n"


def command(source, prelude=PRELUDE):
    return [sys.executable, "-c", prelude + textwrap.dedent(source)]


def run_python(source, *, prelude=PRELUDE, **environment):
    """Return what `source` prints. It must exit with status 0."""
    done = subprocess.run(
        command(source, prelude),
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
