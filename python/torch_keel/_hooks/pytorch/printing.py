"""PyTorch chooses a tensor's number format in float64, which would take the CPU fallback."""

import torch
from torch import _tensor_str


class _HostFormatter(_tensor_str._Formatter):
    def __init__(self, tensor: torch.Tensor) -> None:
        # A large tensor arrives already cut down to the elements that are shown.
        shown = tensor.cpu() if tensor.device.type == "keel" else tensor
        super().__init__(shown)  # type: ignore[no-untyped-call]


def format_on_the_host() -> None:
    _tensor_str._Formatter = _HostFormatter  # type: ignore[misc]
