"""Keeps Keel's own kernels in a trace, where PyTorch would trace something else."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.fx import GraphModule, Node

from torch_keel.compiler.graphs import calls_of

aten = torch.ops.aten
keel = torch.ops.keel

# --- Attention -----------------------------------------------------------------------

_ATTENTION = aten._scaled_dot_product_fused_attention_overrideable.default

# PyTorch's shape function knows neither the output's layout nor the two results that carry Keel's
# own data to the backward pass. So this twin is traced in its place, and never runs.
torch.library.define("keel::_attention", "(" + str(_ATTENTION._schema).partition("(")[2])


def _attention_shapes(
    query: Tensor, key: Tensor, value: Tensor, *rest: Any, **options: Any
) -> tuple[Any, ...]:
    model = value if query.is_contiguous() else query
    nesting = sorted(range(3), key=model.stride, reverse=True)
    rows = query.shape[:3]
    output = torch.empty_permuted(
        (*rows, value.size(3)), (*nesting, 3), dtype=query.dtype, device=query.device
    )
    logsumexp, residual = (query.new_empty(rows, dtype=torch.float32) for _ in range(2))
    dropout_keys = query.new_empty(rows, dtype=torch.int32)
    unused = query.new_empty(0, dtype=torch.int64)
    return output, logsumexp, residual, None, rows[2], key.size(2), dropout_keys, unused, None


torch.library.register_fake("keel::_attention", _attention_shapes)
STAND_INS = {_ATTENTION: keel._attention.default}

# --- Cross entropy -------------------------------------------------------------------


def _loss_shapes(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    dtype: torch.dtype,
) -> tuple[Tensor, ...]:
    loss = logits.new_empty(() if reduction else target.shape, dtype=dtype)
    shifts = logits.new_empty((2, logits.shape[0]), dtype=torch.float32)
    return loss, logits.new_empty(logits.shape), shifts, logits.new_empty((), dtype=dtype)


def _gradient_shape(gradient: Tensor, logits: Tensor, *rest: Any) -> Tensor:
    return logits.new_empty(logits.shape)


torch.library.register_fake("keel::_cross_entropy", _loss_shapes)
torch.library.register_fake("keel::_cross_entropy_backward", _gradient_shape)


class _CrossEntropy(torch.autograd.Function):
    """The traceable twin of the function in aten/loss/cross_entropy.cpp."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, weight: Any, *options: Any) -> Any:
        loss, copy, shifts, total_weight = keel._cross_entropy(logits, target, weight, *options)
        ctx.save_for_backward(copy, shifts, target, weight, total_weight)
        ctx.options = options[:2]
        return loss

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        to_logits = keel._cross_entropy_backward(gradients[0], *ctx.saved_tensors, *ctx.options)
        return to_logits, None, None, None, None, None


def _cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    dtype = torch.float32 if torch.is_autocast_enabled("keel") else logits.dtype
    if (
        label_smoothing == 0
        and isinstance(ignore_index, int)
        and logits.requires_grad
        and logits.dtype in (torch.float32, torch.float16, torch.bfloat16)
        and logits.dim() == 2
        and logits.size(1) <= 2**24
        and logits.numel() <= 2**31
        and (target.dim(), target.dtype) == (1, torch.int64)
        and target.size(0) == logits.size(0)
        and (weight is None or (weight.dtype == dtype and not weight.requires_grad))
    ):
        return _CrossEntropy.apply(logits, target, weight, reduction, ignore_index, dtype)  # type: ignore[no-untyped-call]
    composite = aten.cross_entropy_loss.default.decompose
    return composite(logits, target, weight, reduction, ignore_index, label_smoothing)


@contextlib.contextmanager
def fused_cross_entropy() -> Iterator[None]:
    """Only for a while, since torch.export's graphs should hold no operator of Keel's."""
    operator = aten.cross_entropy_loss.default
    operator.py_impl(DispatchKey.AutogradPrivateUse1)(_cross_entropy)
    try:
        yield
    finally:
        del operator.py_kernels[DispatchKey.AutogradPrivateUse1]
        operator._dispatch_cache.clear()


# --- Batch norm ----------------------------------------------------------------------


def _store_of(statistic: Node, updated: Node) -> Node | None:
    """The copy of `updated` into the buffer `statistic`, if the graph has no other use for it."""
    stores = [user for user in statistic.users if user.target is aten.copy_.default]
    alone = statistic.op == "placeholder" and len(stores) == 1 and len(statistic.users) == 2
    return stores[0] if alone and stores[0].args[:2] == (statistic, updated) else None


def update_statistics_in_place(module: GraphModule) -> None:
    """A trace clones batch norm's running statistics, updates the clones and copies them back."""
    for norm in calls_of(module, aten._native_batch_norm_legit_functional.default):
        results = {user.args[1]: user for user in norm.users if user.target is operator.getitem}
        # The running mean and variance are both arguments and results 3 and 4.
        stores = [_store_of(norm.args[i], results[i]) for i in (3, 4) if i in results]  # type: ignore[arg-type]
        if len(stores) < 2 or None in stores:
            continue
        for store in filter(None, stores):
            statistic, updated = store.all_input_nodes
            for node in (store, updated):
                node.replace_all_uses_with(statistic)
                module.graph.erase_node(node)
        norm.target = aten.native_batch_norm.default
        norm.meta["val"] = norm.meta["val"][:3]
