"""Keel's kernels for the operators of bitsandbytes, whose parameters keep the library's names."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function

keel = torch.ops.keel
_multiply = keel._multiply_4bit.default  # naming the overload saves time in every layer

_kernels: dict[str, Function] = {}
_registrations = torch.library.Library("bitsandbytes", "IMPL")
_library: Any = None

# These differ from their rule only by a limit on the update's norm.
_RULES = {"lamb": "adam", "lars": "momentum"}
_AUTOCAST = torch._C.DispatchKeySet(torch._C._dispatch_key_parse("AutocastPrivateUse1"))


def _kernel(*, has_out: bool = False) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        def into(*args: Any, out: Tensor | None = None) -> None:
            *inputs, target = args if out is None else (*args, out)
            result = function(*inputs)
            if (target.shape, target.dtype) != (result.shape, result.dtype):
                raise ValueError(
                    f"keel: {function.__name__} needs an `out` of {result.dtype} and shape "
                    f"{list(result.shape)}, not of {target.dtype} and {list(target.shape)}"
                )
            target.copy_(result)

        _kernels[function.__name__] = function
        if has_out:
            _kernels[f"{function.__name__}.out"] = into
        return function

    return add


@functools.cache
def _table(quant_type: str, device: torch.device) -> Any:
    with torch.inference_mode(False), _disable_current_modes():
        return _library.functional.get_4bit_type(quant_type, device="cpu").to(device)


# --- Blocks of 4-bit and 8-bit codes ---


@_kernel()
def quantize_blockwise(A: Tensor, code: Tensor, blocksize: int) -> tuple[Tensor, Tensor]:
    codes, scales = keel._quantize_blocks(A, code, blocksize)
    return codes.view(A.shape), scales


@_kernel(has_out=True)
def dequantize_blockwise(
    A: Tensor, absmax: Tensor, code: Tensor, blocksize: int, dtype: torch.dtype
) -> Any:
    return keel._dequantize_blocks(A, absmax, code, blocksize, A.shape, dtype)


@_kernel()
def quantize_4bit(
    A: Tensor, blocksize: int, quant_type: str, quant_storage: torch.dtype
) -> tuple[Tensor, Tensor]:
    codes, scales = keel._quantize_blocks(A, _table(quant_type, A.device), blocksize)
    if padding := -len(codes) % quant_storage.itemsize:
        codes = torch.nn.functional.pad(codes, (0, padding))
    return codes.view(quant_storage).unsqueeze(1), scales


@_kernel(has_out=True)
def dequantize_4bit(
    A: Tensor,
    absmax: Tensor,
    blocksize: int,
    quant_type: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Any:
    table = _table(quant_type, A.device)
    return keel._dequantize_blocks(A, absmax.float(), table, blocksize, shape, dtype)


@_kernel(has_out=True)
def gemv_4bit(
    A: Tensor, B: Tensor, shapeB: Sequence[int], absmax: Tensor, code: Tensor, blocksize: int
) -> Any:
    return _multiply(A, B, shapeB, absmax, code, blocksize, True)


@_kernel()
def gemm_4bit(
    A: Tensor,
    B: Tensor,
    shapeB: Sequence[int],
    absmax: Tensor,
    blocksize: int,
    quant_type: str,
    bias: Tensor | None = None,
    absmax_8bit: Tensor | None = None,
    absmax_code: Tensor | None = None,
    absmax_offset: Tensor | None = None,
    *,
    table: Tensor | None = None,
) -> Any:
    table = _table(quant_type, A.device) if table is None else table
    if absmax_8bit is None:
        return _multiply(A, B, shapeB, absmax, table, blocksize, True, bias)
    nested = (absmax, absmax_code, absmax_offset)
    return _multiply(A, B, shapeB, absmax_8bit, table, blocksize, True, bias, *nested)


def _traced_gemm_4bit(A: Tensor, *args: Any, **options: Any) -> Any:
    """A compiled graph is replayed only if it calls Keel's own operator, and holds the table."""
    if A.device.type != "keel":
        return NotImplemented
    with _disable_current_modes():
        table = _table(args[4], A.device).clone()
    return gemm_4bit(A, *args, **options, table=torch.ops.aten.lift_fresh_copy(table))


def _autocast_gemm_4bit(A: Tensor, *args: Any) -> Any:
    """The library's own kernel ends in F.linear, which autocast reaches."""
    dtype = torch.get_autocast_dtype("keel")
    weights, bias, nested = args[:5], args[5:6], args[6:]
    with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
        bias = tuple(None if one is None else one.to(dtype) for one in bias)
        return torch.ops.bitsandbytes.gemm_4bit.default(A.to(dtype), *weights, *bias, *nested)


# --- LLM.int8. The library composes the rest from these. ---


@_kernel(has_out=True)
def int8_linear_matmul(A: Tensor, B: Tensor) -> Tensor:
    return torch._int_mm(A.flatten(0, -2) if A.dim() > 1 else A[None], B.t()).view(
        *A.shape[:-1], len(B)
    )


def _to_int8(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    largest = values.abs().amax(dim, keepdim=True).float()
    codes = (values * torch.where(largest == 0, 0.0, 127.0 / largest)).round().to(torch.int8)
    return codes, largest.flatten()


@_kernel()
def int8_vectorwise_quant(A: Tensor, threshold: float = 0.0) -> tuple[Tensor, Tensor, Any]:
    if threshold < 0:
        raise ValueError(f"keel: the outliers' threshold must not be negative, but is {threshold}")
    if threshold == 0:
        return *_to_int8(A, -1), None
    outliers = A.abs() >= threshold
    columns = outliers.reshape(-1, A.shape[-1]).any(0)
    codes, largest = _to_int8(A.masked_fill(outliers, 0), -1)
    return codes.masked_fill(columns, 0), largest, columns.nonzero().flatten()


@_kernel()
def int8_double_quant(A: Tensor, threshold: float = 0.0) -> tuple[Any, ...]:
    by_row, row_sizes, outlier_columns = int8_vectorwise_quant(A, threshold)
    # The weights' gradient takes the whole of these columns from the input itself.
    usual = A.index_fill(-1, outlier_columns, 0) if threshold else A
    by_column, column_sizes = _to_int8(usual.reshape(-1, A.shape[-1]), 0)
    return by_row, by_column.view(A.shape), row_sizes, column_sizes, outlier_columns


# --- Optimizers ---


def _each(name: str, first: Tensor, second: Tensor | None) -> list[Tensor]:
    """AdEMAMix stacks two states as its first."""
    firsts = list(first) if name == "ademamix" else [first]
    return firsts if second is None else [*firsts, second]


def _refuse_skipping(skip_zeros: bool) -> None:
    if skip_zeros:
        raise NotImplementedError("keel: bitsandbytes' skip_zeros=True is only for CUDA")


@_kernel()
def optimizer_update_32bit(
    name: str,
    g: Tensor,
    p: Tensor,
    state1: Tensor,
    state2: Tensor | None,
    unorm_vec: Tensor | None,
    max_unorm: float,
    param_norm: float,
    *numbers: Any,
) -> None:
    if max_unorm > 0:
        # Despite its name, this is made of PyTorch's operators, and runs where the tensors are.
        composed = _library.backends.cpu.ops._optimizer_update_32bit_cpu
        composed(name, g, p, state1, state2, unorm_vec, max_unorm, param_norm, *numbers)
        return
    beta1, beta2, beta3, alpha, eps, weight_decay, step, lr, gnorm_scale, *skip_zeros = numbers
    _refuse_skipping(any(skip_zeros))
    tensors = (p, g, _each(name, state1, state2), (), ())
    options = ([beta1, beta2, beta3], alpha, eps, lr, weight_decay, gnorm_scale, step)
    keel._blockwise_step(_RULES.get(name, name), *tensors, *options)


@_kernel()
def optimizer_update_8bit_blockwise(
    name: str,
    g: Tensor,
    p: Tensor,
    state1: Tensor,
    state2: Tensor | None,
    beta1: float,
    beta2: float,
    beta3: float,
    alpha: float,
    eps: float,
    step: int,
    lr: float,
    qmap1: Tensor,
    qmap2: Tensor | None,
    absmax1: Tensor,
    absmax2: Tensor | None,
    weight_decay: float,
    gnorm_scale: float,
    skip_zeros: bool = False,
) -> None:
    _refuse_skipping(skip_zeros)
    tables = [qmap1] * (2 if name == "ademamix" else 1) + ([] if qmap2 is None else [qmap2])
    tensors = (p, g, _each(name, state1, state2), _each(name, absmax1, absmax2), tables)
    options = ([beta1, beta2, beta3], alpha, eps, lr, weight_decay, gnorm_scale, step)
    keel._blockwise_step(_RULES.get(name, name), *tensors, *options)


def register(library: ModuleType) -> None:
    global _library
    _library = library
    for name, kernel in _kernels.items():
        # Older releases lack some operators.
        if hasattr(torch.ops.bitsandbytes, name.partition(".")[0]):
            _registrations.impl(name, kernel, "PrivateUse1")
    if hasattr(torch.ops.bitsandbytes, "gemm_4bit"):
        _registrations.impl("gemm_4bit", _autocast_gemm_4bit, "AutocastPrivateUse1")
        traced = {torch.ops.bitsandbytes.gemm_4bit.default: _traced_gemm_4bit}
        when_imported("torch_keel.compiler.composites", lambda them: them.STAND_INS.update(traced))
