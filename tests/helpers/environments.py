"""Environment variables for child processes. Each function keeps its files in `folder`."""

import json
import os
import re
import sys
from importlib.metadata import entry_points
from pathlib import Path

import torch

PROJECT = Path(__file__).parents[2] / "pyproject.toml"


def with_entry_point(folder):
    """Gives children Keel's entry point, even where Keel is on the path but not installed."""
    if "keel" in entry_points(group="torch.backends").names:
        return {}
    declared = re.search(r'"torch.backends"\]\nkeel = "(.*)"', PROJECT.read_text())[1]
    metadata = folder / "torch_keel-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: torch-keel\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[torch.backends]\nkeel = {declared}\n")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(folder)]))}


def _driver_files():
    if listed := os.getenv("VK_DRIVER_FILES") or os.getenv("VK_ICD_FILENAMES"):
        return [Path(name) for name in listed.split(os.pathsep)]
    # Keel also looks beside a conda environment's own loader.
    roots = [f"{sys.base_prefix}/share", "/etc", "/usr/share", "/opt/homebrew/etc"]
    roots[1:1] = filter(None, os.getenv("XDG_DATA_DIRS", "").split(":"))
    return [
        file for root in dict.fromkeys(roots) for file in Path(root).glob("vulkan/icd.d/*.json")
    ]


def with_two_devices(folder):
    """Lists a driver twice: lavapipe if it is there, and otherwise every one."""
    name, files = torch.keel.get_device_name(), _driver_files()
    if software := [file for file in files if file.name.startswith("lvp")]:
        name, files = "llvmpipe", software
    copies = []
    for file in files * 2:
        manifest = json.loads(file.read_text())
        if "/" in (library := manifest["ICD"]["library_path"]):
            manifest["ICD"]["library_path"] = str(file.parent / library)
        copies.append(folder / f"driver{len(copies)}.json")
        copies[-1].write_text(json.dumps(manifest))
    listed = os.pathsep.join(map(str, copies))
    return {"VK_DRIVER_FILES": listed, "VK_ICD_FILENAMES": listed, "KEEL_DEVICE": name}
