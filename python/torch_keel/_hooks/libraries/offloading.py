"""torchao's CPUOffloadOptimizer and torchtune's activation offloading, which ask for CUDA."""

from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.patches import Function, drop_in, permanent
from torch_keel._user_code import count_as_users


class _ModuleName(str):
    """Finds `torch.keel`, and passes a check for "cuda"."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in ("keel", "cuda")


def adapt_optimizer(offload: ModuleType) -> None:
    """It takes its streams from the module that is named last."""
    original: Function = offload.get_available_devices

    def devices() -> Any:
        is_keel = api.is_available() and (drop_in or not torch.cuda.is_available())
        return ["cpu", _ModuleName("keel")] if is_keel else original()

    permanent.set(offload, get_available_devices=devices)


def adapt_activations(offloading: ModuleType) -> None:
    """The installed recipes are scripts, and so may be told that the device is CUDA."""
    count_as_users(str(Path(str(offloading.__file__)).parents[2] / "recipes"))
