"""The `kernels` package swaps layers for prebuilt ones from the Hub, and has none for Keel."""

import logging
from types import ModuleType
from typing import Any

import torch

from torch_keel._hooks.libraries.devices import keel_device
from torch_keel._hooks.patches import Function, permanent


def adapt(kernels: ModuleType) -> None:
    @permanent.around(kernels, "kernelize")
    def _(original: Function, model: torch.nn.Module, *, device: Any = None, **options: Any) -> Any:
        if not keel_device(device or next((p.device for p in model.parameters()), None)):
            return original(model, device=device, **options)
        # With nothing mapped, each layer gets its PyTorch forward back, whatever device is named.
        # It would warn of that for each kind of layer, at every train() and eval().
        logger = logging.getLogger(kernels.__name__)
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            with kernels.use_kernel_mapping({}, inherit_mapping=False):
                return original(model, device="cpu", **options)
        finally:
            logger.setLevel(level)
