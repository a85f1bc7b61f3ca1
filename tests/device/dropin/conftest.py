import os
import subprocess
import sys

import pytest
import torch._dynamo  # noqa: F401  (it keeps the functions that it sees on import)
from environments import with_entry_point
from torch_keel import dropin


@pytest.fixture
def drop_in():
    dropin.enable()
    yield
    dropin.disable()


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    environment = {name: value for name, value in os.environ.items() if name != "USE_KEEL"}
    return environment | with_entry_point(tmp_path_factory.mktemp("site"))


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
