"""bitsandbytes: Keel as one of its back ends. The formats are the library's own."""

import functools
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torch_keel._hooks.libraries import bitsandbytes_kernels
from torch_keel._hooks.patches import Function, permanent

keel = torch.ops.keel


def _bias_gradient(context: Any, upstream: Tensor) -> Tensor | None:
    if not context.needs_input_grad[3]:
        return None
    return upstream.reshape(-1, upstream.shape[-1]).sum(0, dtype=context.dtype_bias)


def _backward_4bit(context: Any, upstream: Tensor) -> Tensor | None:
    state = context.state
    if state.nested:
        nested = (state.state2.absmax, state.state2.code, state.offset)
    else:
        nested = (None, None, None)
    weights = (context.tensors[1], state.shape, state.absmax, state.code, state.blocksize)
    gradient: Tensor = keel._multiply_4bit(upstream, *weights, False, None, *nested)
    return gradient


def _backward_8bit(context: Any, upstream: Tensor) -> Tensor | None:
    state = context.state
    if context.needs_input_grad[1] or state.CB is None:
        return None
    gradient: Tensor = keel._multiply_8bit(
        upstream.to(context.dtype_A), state.CB, state.SCB / 127.0, False
    )
    return gradient


def _replace_backward(function: Any, input_gradient: Function) -> None:
    """The library's own backward passes make a full-size copy of the weights."""
    original = function.backward

    def backward(context: Any, upstream: Tensor) -> Any:
        # A second derivative needs operators that autograd knows.
        is_plain = not context.is_empty and not torch.is_grad_enabled()
        if upstream.device.type == "keel" and is_plain and context.needs_input_grad[0]:
            gradient = input_gradient(context, upstream)
            if gradient is not None:
                return gradient, None, None, _bias_gradient(context, upstream), None
        return original(context, upstream)

    permanent.set(function, backward=staticmethod(backward))


@functools.cache
def adapt(library: ModuleType) -> None:
    library.supported_torch_devices.add("keel")
    bitsandbytes_kernels.register(library)
    functions = library.autograd._functions
    _replace_backward(functions.MatMul4Bit, _backward_4bit)
    _replace_backward(functions.MatMul8bitLt, _backward_8bit)

    @permanent.around(library.optim.optimizer.Optimizer8bit, "get_state_buffer")
    def _(original: Function, self: Any, p: Tensor, dtype: torch.dtype = torch.float32) -> Any:
        """Any tensor of Keel's can be paged, by KEEL_SPILL."""
        if p.device.type == "keel":
            return torch.zeros_like(p, dtype=dtype, memory_format=torch.contiguous_format)
        return original(self, p, dtype)
