"""The search behind `keel tune`."""

import os

from torch_keel import _C


def describe(device: int) -> str:
    """What is stored for a device, in a line."""
    tuning = _C.tuning(device)
    values = tuning.values
    if not values:
        return "built-in defaults"
    changed = sum(value != 0 for value in values.values())
    return f"{changed} of {len(values)} searched parameters changed, in {os.fsdecode(tuning.path)}"
