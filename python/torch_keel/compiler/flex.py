"""Runs flex_attention in the fused kernels, with its functions inside them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.fx import GraphModule

from torch_keel._C import FlexKernels, is_plain, max_attention_head
from torch_keel.compiler.attention import FUSED_DTYPES

aten = torch.ops.aten

_LN2 = math.log(2)  # PyTorch's operator gives its log-sum-exp in base 2


@dataclass
class _Table:
    """Stands for a tensor that a function captured, of which it may only take elements."""

    kernels: FlexKernels
    number: int
    tensor: Tensor
    indices: tuple[Tensor, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        indices = self.indices
        for index in key if isinstance(key, tuple) else (key,):
            index = (
                self.tensor.new_full((), index, dtype=torch.int) if type(index) is int else index
            )
            if index.dtype not in (torch.int, torch.long):
                raise TypeError("only integers index a table")
            indices += (index,)
        if len(indices) == self.tensor.dim():
            return self.kernels.load(self.number, self.tensor, list(indices))
        return _Table(self.kernels, self.number, self.tensor, indices)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any, options: Any = None
    ) -> Any:
        """A function that AOTAutograd has traced indexes by operators."""
        table, *rest = arguments
        if function is aten.index.Tensor and all(one is not None for one in rest[0]):
            return table[tuple(rest[0])]
        if function is aten.select.int and rest[0] == 0:
            return table[rest[1]]
        return table if function is aten.detach.default else NotImplemented


@dataclass
class _Function:
    graph: Callable[..., Any]
    captured: Sequence[Any]
    first_table: int

    def __call__(self, kernels: FlexKernels, *arguments: Tensor) -> Any:
        stand_ins, number = [], self.first_table
        for each in self.captured:
            if isinstance(each, Tensor):
                each, number = _Table(kernels, number, each)[()], number + 1
            stand_ins.append(each)
        return self.graph(*arguments, *stand_ins)


def _trace(
    score_of: _Function, mask_of: _Function, device: torch.device, slopes: bool | GraphModule
) -> FlexKernels | None:
    """`slopes` says whether the score's derivative is needed, or is a graph that gives it."""
    kernels = FlexKernels()
    score, slope = (torch.empty((), dtype=torch.float32, device=device) for _ in range(2))
    place = [torch.empty((), dtype=torch.int, device=device) for _ in range(4)]

    def slope_of() -> Tensor:
        if isinstance(slopes, GraphModule):
            result = replace(score_of, graph=slopes)(kernels, score, *place, slope)[0]
            return torch.zeros_like(slope) if result is None else result.float()
        # The caller's hooks, such as a checkpoint's, must not count these tensors.
        with (
            torch.enable_grad(),
            torch.autograd.set_multithreading_enabled(False),
            torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x),
        ):
            leaf = score.detach().requires_grad_()
            result = score_of(kernels, leaf, *place).float()
            if not result.requires_grad:
                return torch.zeros_like(slope)
            return torch.autograd.grad(result, leaf, slope)[0]

    functions = {
        "mask": lambda: mask_of(kernels, *place).bool(),
        "score": lambda: score_of(kernels, score, *place).float(),
        "slope": slope_of if slopes else lambda: slope,
    }
    try:
        with torch.autocast("keel", enabled=False):
            parameters = [score, *place, slope]
            traced = all(kernels.trace(name, parameters, each) for name, each in functions.items())
    except (TypeError, AttributeError, RuntimeError):
        return None  # if the fault is the function's own, PyTorch's operator raises it again
    return kernels if traced else None


# For each score function, its last trace and all that went into that.
_traces: WeakKeyDictionary[GraphModule, tuple[object, FlexKernels | None]] = WeakKeyDictionary()


def _blocks(size: int, lists: Sequence[Tensor | None], own: Tensor, query: Tensor) -> Any:
    """As FlexKernels takes them, or None unless they are whole."""
    counts, _, full_counts, _ = lists
    if counts is None or counts.dim() != 3 or counts.size(2) * size < own.size(2):
        return None
    if any(counts.size(dim) not in (1, query.size(dim)) for dim in (0, 1)):
        return None
    given = lists[:2] if full_counts is None else lists
    if any(x is None or x.shape[:3] != counts.shape or x.device != query.device for x in given):
        return None
    return size, *(x if x is None else x.int().contiguous() for x in lists)


def _forward(
    query: Tensor, key: Tensor, value: Tensor, kernels: FlexKernels, *rest: Any
) -> tuple[Tensor, Tensor]:
    order = sorted(range(3), key=query.stride, reverse=True)
    sizes = (*query.shape[:3], value.size(3))
    output = torch.empty_permuted(sizes, (*order, 3), dtype=query.dtype, device=query.device)
    logsumexp = query.new_empty(sizes[:3], dtype=torch.float32)
    kernels.forward((query, key, value, *rest), output, logsumexp)
    return output, logsumexp


def _backward(
    call: Sequence[Any], results: Sequence[Tensor], upstream: Sequence[Any], wanted: Sequence[bool]
) -> list[Any]:
    """`call` is the forward pass's arguments, and `upstream` the gradients of its `results`."""
    query, key, value, kernels, *rest = call
    (output, logsumexp), (from_output, from_logsumexp) = results, upstream
    grouped = key.size(1) != query.size(1)

    def for_each_head(shared: Tensor) -> Tensor | None:
        if not any(wanted[1:3]):
            return None
        sizes = (*query.shape[:2], *shared.shape[2:])
        return shared.new_empty(sizes, dtype=torch.float32 if grouped else None)

    to_query = torch.empty_like(query) if wanted[0] else None
    to_shared = [for_each_head(key), for_each_head(value)]
    kernels.backward(
        (query, key, value, *rest),
        output,
        logsumexp.nan_to_num(math.nan, math.inf, 0),  # a hidden row's weights stay zero
        torch.zeros_like(output) if from_output is None else from_output,
        None if from_logsumexp is None else from_logsumexp.contiguous(),
        [to_query, *to_shared],
    )
    if grouped:
        groups = (key.size(1), -1)
        to_shared = [x if x is None else x.unflatten(1, groups).sum(2) for x in to_shared]
    return [to_query, *to_shared]


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *call: Any) -> tuple[Tensor, Tensor]:
        results = _forward(*call)
        ctx.rest = _kernels, _scale, tables, *blocks = call[3:]
        # The lists are saved only so that a change to one is noticed.
        lists = [each for rows in blocks for each in rows[1:]]
        ctx.save_for_backward(*call[:3], *results, *tables, *lists)
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *upstream: Tensor | None) -> Any:
        saved = ctx.saved_tensors
        to_operands = _backward((*saved[:3], *ctx.rest), saved[3:5], upstream, ctx.needs_input_grad)
        return *to_operands, *[None] * len(ctx.rest)


def _prepare(
    slopes: bool | GraphModule,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Any,
    block_mask: Sequence[Any],
    scale: float,
    kernel_options: dict[str, Any],
    score_mod_other_buffers: Sequence[Any] = (),
    mask_mod_other_buffers: Sequence[Any] = (),
) -> tuple[Any, ...] | None:
    """The arguments of `_forward`, or None if the kernels do not cover those of PyTorch's."""
    *_, query_block, key_block, mask_mod = block_mask
    if (
        not all(is_plain(each) and each.numel() for each in (query, key, value))
        or not all(isinstance(each, GraphModule) for each in (score_mod, mask_mod))
        or not query.dtype == key.dtype == value.dtype in FUSED_DTYPES
        or not query.device == key.device == value.device
        or not (query.size(3) == key.size(3) and key.shape[:3] == value.shape[:3])
        or key.size(0) not in (1, query.size(0))
        or query.size(1) % key.size(1)
        or max(key.size(3), value.size(3)) > max_attention_head
        or kernel_options.get("OUTPUT_MAX")
    ):
        return None
    captured, tables = [*score_mod_other_buffers, *mask_mod_other_buffers], []
    for position, each in enumerate(captured):
        if isinstance(each, Tensor):
            table = each if each.dim() else each.to(query.device)
            is_learnt = table.requires_grad and torch.is_grad_enabled()
            if is_learnt or table.device != query.device or not (is_plain(table) and table.numel()):
                return None
            tables.append(table.contiguous())
            captured[position] = tables[-1]
    queries = _blocks(query_block, block_mask[2:6], query, query)
    keys = _blocks(key_block, block_mask[6:10], key, query) if slopes else (key_block, *[None] * 4)
    if queries is None or keys is None:
        return None

    forms = [(x.shape, x.dtype) if isinstance(x, Tensor) else repr(x) for x in captured]
    basis = mask_mod, forms, slopes, torch.get_default_dtype()
    if score_mod not in _traces or _traces[score_mod][0] != basis:
        own = len(score_mod_other_buffers)
        own_tables = sum(isinstance(each, Tensor) for each in score_mod_other_buffers)
        functions = (
            _Function(score_mod, captured[:own], 0),
            _Function(mask_mod, captured[own:], own_tables),
        )
        _traces[score_mod] = basis, _trace(*functions, query.device, slopes)
    if (kernels := _traces[score_mod][1]) is None:
        return None
    key, value = (each.expand(len(query), -1, -1, -1) for each in (key, value))
    return query, key, value, kernels, scale, tables, queries, keys


def attend(*arguments: Any, **options: Any) -> tuple[Tensor, Tensor, Tensor] | None:
    """The results of PyTorch's higher-order operator, or None if the kernels do not cover it."""
    slopes = torch.is_grad_enabled() and any(each.requires_grad for each in arguments[:3])
    if (call := _prepare(slopes, *arguments, **options)) is None:
        return None
    apply: Callable[..., tuple[Tensor, Tensor]] = _Attend.apply
    output, logsumexp = apply(*call)
    return output, logsumexp / _LN2, logsumexp.new_empty(0)


def gradients(*arguments: Any, **options: Any) -> tuple[Any, ...] | None:
    """Likewise for the operator of its backward pass, which a compiled graph calls."""
    operands, (output, logsumexp, from_output, from_logsumexp) = arguments[:3], arguments[3:7]
    score_mod, joint, *rest = arguments[7:]
    if not isinstance(joint, GraphModule):
        return None
    to_captured: Any = joint.graph.output_node().args[0][5:]  # type: ignore[index]
    forward_arguments = *operands, score_mod, *rest
    if any(to_captured) or not (call := _prepare(joint, *forward_arguments, **options)):
        return None
    upstream = from_output, None if from_logsumexp is None else from_logsumexp / _LN2
    found = _backward(call, (output, logsumexp * _LN2), upstream, [True] * 3)
    pairs = zip(found, operands, strict=True)
    return *(one.sum_to_size(like.shape).to(like.dtype) for one, like in pairs), tuple(to_captured)
