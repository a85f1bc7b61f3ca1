"""Parts of PyTorch that work on any device, but refuse one whose name is not on their list."""

from types import ModuleType

import torch
from torch.utils.dlpack import DLDeviceType

from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, permanent


def _allow_flex_attention(module: ModuleType) -> None:
    @permanent.around(module, "_validate_device")
    def validate(original: Function, query: torch.Tensor, *others: torch.Tensor) -> None:
        if query.device.type != "keel":
            original(query, *others)


def install() -> None:
    @permanent.around(torch.Tensor, "__dlpack_device__")
    def dlpack_device(original: Function, self: torch.Tensor) -> object:
        if self.device.type == "keel":
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    when_imported("torch.nn.attention.flex_attention", _allow_flex_attention)
