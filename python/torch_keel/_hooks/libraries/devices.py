"""What the libraries' hooks ask about devices."""

from types import ModuleType
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.patches import Function, drop_in, permanent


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


def skip_warm_up(module: ModuleType, name: str) -> None:
    """A loader makes one tensor of the whole model's size, to fill the cache of CUDA's allocator.

    That warms nothing here, and may exceed the driver's largest buffer.
    """

    @permanent.around(module, name)
    def _(original: Function, model: Any, places: dict[str, Any], *args: Any) -> None:
        others = {
            weight: place
            for weight, place in places.items()
            if place == "disk" or not keel_device(torch.device(place))
        }
        original(model, others, *args)
