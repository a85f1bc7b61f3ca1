"""What the libraries' hooks ask about devices."""

from types import ModuleType

import torch

from torch_keel import api
from torch_keel._hooks.patches import drop_in, permanent


def true_on_keel(module: ModuleType, name: str) -> None:
    """Make a library's test for a feature pass wherever Keel has a device."""
    permanent.around(module, name)(lambda original: api.is_available() or original())


def keel_device(device: object) -> torch.device | None:
    """The Keel device that a string or `torch.device` stands for, if it stands for one."""
    if not isinstance(device, str | torch.device):
        return None
    kind, colon, index = str(device).partition(":")
    if kind == "keel" or (kind in ("cuda", "mps") and drop_in):
        return torch.device(f"keel{colon}{index}")
    return None
