"""Replaces a library's functions, and tells which devices mean Keel."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from torch_keel import api

Function = Callable[..., Any]


def replace(owner: ModuleType | type, name: str, replacement: object) -> None:
    """Set `owner.name`, and the copies that `from owner import name` has made so far."""
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    if isinstance(owner, ModuleType):
        for module in list(sys.modules.values()):
            # Any ordinary attribute access would wake a lazy module.
            if issubclass(type(module), ModuleType):
                variables = ModuleType.__getattribute__(module, "__dict__")
                if variables.get(name) is original:
                    variables[name] = replacement


def around(owner: ModuleType | type, name: str) -> Callable[[Function], None]:
    """Decorate `wrapper(original, *args, **kwargs)`, which then stands in for `owner.name`."""
    original = getattr(owner, name)

    def install(wrapper: Function) -> None:
        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        replace(owner, name, replacement)

    return install


def true_on_keel(module: ModuleType, name: str) -> None:
    """Make a library's test for a feature pass wherever Keel has a device."""
    around(module, name)(lambda original: api.is_available() or original())


def keel_device(device: object) -> torch.device | None:
    """The Keel device that a string or `torch.device` stands for, if it stands for one."""
    if not isinstance(device, str | torch.device):
        return None
    kind, colon, index = str(device).partition(":")
    # Under the drop-in, PyTorch itself reads these two names as "keel".
    if kind == "keel" or (kind in ("cuda", "mps") and torch.device(kind).type == "keel"):
        return torch.device(f"keel{colon}{index}")
    return None
