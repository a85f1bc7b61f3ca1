import os
import re
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import torch._dynamo  # noqa: F401  (it keeps the functions that it sees on import)
from torch_keel import dropin

ROOT = Path(__file__).parents[2]


@pytest.fixture
def drop_in():
    dropin.enable()
    yield
    dropin.disable()


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """An environment with Keel's entry point, even where Keel is only on the path."""
    environment = {name: value for name, value in os.environ.items() if name != "USE_KEEL"}
    if "keel" in entry_points(group="torch.backends").names:
        return environment
    declared = re.search(
        r'"torch.backends"\]\nkeel = "(.*)"', (ROOT / "pyproject.toml").read_text()
    )
    metadata = tmp_path_factory.mktemp("site") / "torch_keel-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: torch-keel\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch.backends]\nkeel = {declared[1]}\n")
    path = [*filter(None, [environment.get("PYTHONPATH")]), str(metadata.parent)]
    return environment | {"PYTHONPATH": os.pathsep.join(path)}


@pytest.fixture
def python(installed, tmp_path):
    """Runs `python ARGUMENTS` in an empty folder."""

    def run(*arguments, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=installed | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=240,
        )

    return run
