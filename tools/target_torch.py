"""Finds the torch that Keel is built against, which has to be the one that will run it.

That is the environment's own, unless KEEL_TORCHES lists folders of torch to build a layer for each.
The build backend loads this file to make the package depend on those releases. CMake runs it, and
reads the folder of the environment's torch, then the folder and version of each to build for.
"""

import json
import os
import runpy
import subprocess
import sys
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

OLDEST, NEWEST = (2, 11), (2, 14)
RELEASES = tuple(f"{OLDEST[0]}.{minor}" for minor in range(OLDEST[1], NEWEST[1] + 1))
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
        return self.release in RELEASES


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


def targets() -> list[Torch]:
    if "KEEL_TORCHES" not in os.environ:
        return [require()]
    folders = os.environ["KEEL_TORCHES"].split(os.pathsep)
    return [Torch(each, runpy.run_path(f"{each}/version.py")["__version__"]) for each in folders]


def requirement(releases: Collection[str]) -> str:
    if len(releases) == 1:
        return f"torch=={next(iter(releases))}.*"
    return SUPPORTED + "".join(f",!={each}.*" for each in RELEASES if each not in releases)


class Dependencies:
    """A dynamic-metadata provider for scikit-build-core."""

    def build_state(self, state: str) -> None:
        self._is_source = state == "sdist"

    def get_requires_for_dynamic_metadata(self, settings: Mapping[str, Any]) -> list[str]:
        torch = find()
        return [] if torch and torch.is_supported else [SUPPORTED]

    def dynamic_metadata(self, settings: Mapping[str, Any], project: object) -> dict[str, Any]:
        releases = RELEASES if self._is_source else [torch.release for torch in targets()]
        return {"dependencies": [requirement(releases), *settings["others"]]}

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}


if __name__ == "__main__":
    print(require().folder, *(part for torch in targets() for part in torch), sep=";")
