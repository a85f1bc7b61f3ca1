"""Finds the torch that Keel is built against, which has to be the one that will run it.

The build backend loads this file to make the package depend on that release. CMake runs it, and
reads the torch's folder and version from its output.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

OLDEST, NEWEST = (2, 11), (2, 14)
SUPPORTED = f"torch>={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"

# Importing torch would take seconds, and with USE_KEEL=1 would load the Keel being replaced.
_PROBE = """
import importlib.util, json, runpy
folder = importlib.util.find_spec("torch").submodule_search_locations[0]
print(json.dumps([folder, runpy.run_path(folder + "/version.py")["__version__"]]))
"""


class Torch(NamedTuple):
    folder: str
    version: str

    @property
    def release(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def is_supported(self) -> bool:
        return OLDEST <= tuple(map(int, self.release.split("."))) <= NEWEST


def _probe(*options: str) -> Torch | None:
    command = [sys.executable, *options, "-c", _PROBE]
    done = subprocess.run(command, capture_output=True, text=True, cwd=os.sep, check=False)
    return Torch(*json.loads(done.stdout.splitlines()[-1])) if done.returncode == 0 else None


def find() -> Torch | None:
    """Pip isolates a build through PYTHONPATH, so -E sees the environment being installed into."""
    return _probe() or _probe("-E")


def require() -> Torch:
    torch = find()
    if torch is None or not torch.is_supported:
        raise SystemExit(
            f"Keel is built against the torch that will run it, and {sys.executable} has "
            f"{f'torch {torch.version}' if torch else 'none'}. Install one that Keel supports:\n"
            f'  {sys.executable} -m pip install "{SUPPORTED}"'
        )
    return torch


class Dependencies:
    """A dynamic-metadata provider for scikit-build-core."""

    def build_state(self, state: str) -> None:
        self._is_source = state == "sdist"

    def get_requires_for_dynamic_metadata(self, settings: Mapping[str, Any]) -> list[str]:
        torch = find()
        return [] if torch and torch.is_supported else [SUPPORTED]

    def dynamic_metadata(self, settings: Mapping[str, Any], project: object) -> dict[str, Any]:
        torch = SUPPORTED if self._is_source else f"torch=={require().release}.*"
        return {"dependencies": [torch, *settings["others"]]}

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}


if __name__ == "__main__":
    print(*require(), sep=";")
