"""Runs the scripts in jobs/, which never mention Keel, on the CPU and by each way onto Keel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from environments import with_two_devices

JOBS = Path(__file__).parent / "jobs"

# What a user who only adds `import torch_keel` to the top of a script runs.
IMPORTING = """
import runpy, sys, torch_keel
is_module = sys.argv[1] == "-m"
del sys.argv[: 1 + is_module]
(runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
"""

# Python's arguments, and the environment.
ROUTES = {
    "cpu": ([], {}),
    "keel run": (["-m", "torch_keel", "run"], {}),
    "USE_KEEL": ([], {"USE_KEEL": "1"}),
    "import": (["-c", IMPORTING], {}),
}


@pytest.fixture
def two_devices(tmp_path, monkeypatch):
    """Jobs see two devices, and their ranks talk over loopback."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    for name, value in with_two_devices(tmp_path).items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Run `python ARGUMENTS` by a route, in a new folder, where any CPU fallback is an error."""

    def launch(route, *arguments):
        prefix, environment = ROUTES[route]
        folder = tmp_path_factory.mktemp("job")
        done = subprocess.run(
            [sys.executable, *prefix, *map(str, arguments)],
            cwd=folder,
            env=os.environ | environment | {"KEEL_FALLBACK": "error"},
            capture_output=True,
            text=True,
            timeout=1800,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "not one that Keel knows" not in done.stderr
        (folder / "stderr.txt").write_text(done.stderr)
        return folder

    return launch


@pytest.fixture(scope="session")
def run_job(launch):
    """Run a script of jobs/, and return its result.json with the folder that holds it."""

    def run_job(route, script, *arguments, launcher=()):
        assert "keel" not in (JOBS / script).read_text().lower()
        folder = launch(route, *launcher, JOBS / script, *arguments)
        result = json.loads((folder / "result.json").read_text())
        assert result["device"] == ("cpu" if route == "cpu" else "keel")
        return result | {"folder": folder}

    return run_job
