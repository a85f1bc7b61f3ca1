"""PyTorch chooses a tensor's number format with many small operators, and waits for each."""

import torch
from torch import _tensor_str

from torch_keel._hooks.patches import Function, permanent


def install() -> None:
    @permanent.around(_tensor_str._Formatter, "__init__")
    def format_on_the_host(original: Function, self: object, tensor: torch.Tensor) -> None:
        # A large tensor arrives already cut down to the elements that are shown.
        original(self, tensor.cpu() if tensor.device.type == "keel" else tensor)
