"""torchao: products with its NF4 tensors, as in torchtune's QLoRA, without a full-size copy."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torch_keel._hooks.patches import Function, permanent

keel = torch.ops.keel


def _has_kernel(weight: Any) -> bool:
    size = weight.block_size
    return bool(weight.quantized_data.device.type == "keel" and size >= 32 and not size & size - 1)


def _format(weight: Any) -> tuple[Tensor, Tensor, int]:
    """The scales, the table and the block size."""
    scales = weight.dequantize_scalers(
        weight.quantized_scalers, weight.quantization_factor, weight.scaler_block_size
    )
    return scales.float(), weight.nf4.float(), weight.block_size


def _multiply(rows: Tensor, weight: Any, transposed: bool) -> Any:
    codes = weight.quantized_data
    return keel._multiply_4bit(rows, codes, weight.shape, *_format(weight), transposed)


def adapt_nf4(nf4: ModuleType) -> None:
    forward, backward = nf4.LinearNF4.forward, nf4.LinearNF4.backward

    def forward_on_keel(context: Any, rows: Tensor, weight: Any) -> Any:
        if not _has_kernel(weight):
            return forward(context, rows, weight)
        context.save_for_backward(weight)
        if torch.is_autocast_enabled("keel"):
            rows = rows.to(torch.get_autocast_dtype("keel"))
        return _multiply(rows, weight, True)

    def backward_on_keel(context: Any, upstream: Tensor) -> Any:
        (weight,) = context.saved_tensors
        if _has_kernel(weight) and not torch.is_grad_enabled():
            return _multiply(upstream, weight, False), None
        return backward(context, upstream)

    permanent.set(
        nf4.LinearNF4,
        forward=staticmethod(forward_on_keel),
        backward=staticmethod(backward_on_keel),
    )

    @permanent.around(nf4.NF4Tensor, "get_original_weight")
    def _(original: Function, self: Any) -> Any:
        if not _has_kernel(self):
            return original(self)
        return keel._dequantize_blocks(self.quantized_data, *_format(self), self.shape, self.dtype)
