"""torchtune: its device, the module that it asks for memory statistics, and its check for bf16."""

import os
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.libraries.devices import keel_device, true_on_keel
from torch_keel._hooks.patches import Function, permanent

# Stands for a member of DeviceSupport, an enumeration that cannot be extended.
_SUPPORT = SimpleNamespace(device_type="keel", device_name="GPU", communication_backend="gloo")


def adapt_devices(devices: ModuleType) -> None:
    @permanent.around(devices, "get_device_support")
    def support(original: Function) -> Any:
        return _SUPPORT if api.is_available() else original()

    @permanent.around(devices, "get_device")
    def choose(original: Function, device: str | torch.device | None = None) -> Any:
        target = keel_device("keel" if device is None and api.is_available() else device)
        if target is None:
            return original(device)
        if target.index is None:
            target = torch.device("keel", int(os.environ.get("LOCAL_RANK", 0)))
        api.set_device(target)
        return original(target)


def adapt_precision(precision: ModuleType) -> None:
    true_on_keel(precision, "verify_bf16_support")


def adapt_attention(import_guard: ModuleType) -> None:
    """Packed samples then use a mask with ordinary attention, as flex attention needs Triton."""
    permanent.set(import_guard, _SUPPORTS_FLEX_ATTENTION=False)
