"""Parts of PyTorch that work on any device, but refuse one whose name is not on their list."""

from types import ModuleType
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, permanent


def _allow_flex_attention(module: ModuleType) -> None:
    from torch_keel.compiler import flex

    @permanent.around(module, "_validate_device")
    def validate(original: Function, query: torch.Tensor, *others: torch.Tensor) -> None:
        if query.device.type != "keel":
            original(query, *others)

    @permanent.around(type(module.flex_attention_hop), "__call__")
    def attend(original: Function, self: object, *arguments: Any, **options: Any) -> object:
        operands, rest = arguments[:3], arguments[3:]
        if operands[0].device.type != "keel":
            return original(self, *arguments, **options)
        if torch.is_autocast_enabled("keel"):
            operands = torch.amp.autocast_mode._cast(
                operands, "keel", torch.get_autocast_dtype("keel")
            )
        return flex.attend(*operands, *rest, **options) or original(
            self, *operands, *rest, **options
        )

    from torch._higher_order_ops.flex_attention import flex_attention_backward

    @permanent.around(type(flex_attention_backward), "__call__")
    def differentiate(original: Function, self: object, *arguments: Any, **options: Any) -> object:
        return flex.gradients(*arguments, **options) or original(self, *arguments, **options)


def _sum_chunks_as_the_cpu_does(module: ModuleType) -> None:
    """On a device that it does not know, linear_cross_entropy adds up gradients in half types."""
    if not hasattr(module.LinearCrossEntropyOptions, "_adjust"):
        return

    @permanent.around(module.LinearCrossEntropyOptions, "_adjust")
    def adjust(original: Function, *arguments: Any, **options: Any) -> object:
        if (device := options.get("device")) is not None and device.type == "keel":
            options["device"] = torch.device("cpu")
        return original(*arguments, **options)


def install() -> None:
    @permanent.around(torch.Tensor, "__dlpack_device__")
    def dlpack_device(original: Function, self: torch.Tensor) -> object:
        if self.device.type == "keel":
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    when_imported("torch.nn.attention.flex_attention", _allow_flex_attention)
    when_imported("torch.nn.modules.linear_cross_entropy_options", _sum_chunks_as_the_cpu_does)
