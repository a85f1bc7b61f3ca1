"""Keeps Keel's own kernels in a trace, where PyTorch would trace something else."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule, Node

from torch_keel import _C
from torch_keel.compiler.graphs import calls_of, size_now

aten = torch.ops.aten
keel = torch.ops.keel

# --- Attention -----------------------------------------------------------------------

_ATTENTION = aten._scaled_dot_product_fused_attention_overrideable.default

# PyTorch's shape function knows neither the output's layout nor the two results that carry Keel's
# own data to the backward pass. So these twins are traced in its place, and never run.
_SCHEMA = "(" + str(_ATTENTION._schema).partition("(")[2]
torch.library.define("keel::_attention", _SCHEMA)
torch.library.define("keel::_attention_dropout", _SCHEMA, tags=[torch.Tag.nondeterministic_seeded])


def _attention_shapes(
    query: Tensor, key: Tensor, value: Tensor, attn_bias: Any = None, *rest: Any, **options: Any
) -> tuple[Any, ...]:
    model = value if query.is_contiguous() else query
    nesting = sorted(range(3), key=lambda dim: size_now(model.stride(dim)), reverse=True)
    rows = query.shape[:3]
    output = torch.empty_permuted(
        (*rows, value.size(3)), (*nesting, 3), dtype=query.dtype, device=query.device
    )
    logsumexp = query.new_empty(rows, dtype=torch.float32)
    residual = None if attn_bias is None else torch.empty_like(logsumexp)
    dropout_keys = query.new_empty(rows, dtype=torch.int32)
    unused = query.new_empty(0, dtype=torch.int64)
    return output, logsumexp, residual, None, rows[2], key.size(2), dropout_keys, unused, None


def _attention_twin(*arguments: Any, **options: Any) -> Any:
    draws = arguments[4] if len(arguments) > 4 else options.get("dropout_p")
    return (keel._attention_dropout if draws else keel._attention).default(*arguments, **options)


torch.library.register_fake("keel::_attention", _attention_shapes)
torch.library.register_fake("keel::_attention_dropout", _attention_shapes)
ATTENTIONS = keel._attention.default, keel._attention_dropout.default

# --- Group norm ----------------------------------------------------------------------

_GROUP_NORM = aten.native_group_norm.default
torch.library.define("keel::_group_statistics", "(" + str(_GROUP_NORM._schema).partition("(")[2])


def _statistics_shapes(source: Tensor, weight: Tensor, bias: Any, batch: int, *rest: Any) -> Any:
    groups = rest[2]
    return torch.empty_like(source), *(weight.new_empty(batch, groups) for _ in range(2))


def _group_norm(source: Tensor, weight: Any, bias: Any, *sizes: Any) -> Any:
    """The kernel gives the statistics, and the tape drops its unread result. As pointwise work,
    that can be recomputed for the activation that follows, which would save it in fp32."""
    is_usual = weight is not None and bias is not None and source.device.type == "keel"
    if not is_usual or not source.dtype == weight.dtype == torch.float32:
        return NotImplemented
    _, mean, rstd = keel._group_statistics(source, weight, bias, *sizes)
    groups, places = sizes[3], [1] * (source.dim() - 2)
    shift, scale = (one.view(-1, groups, 1, *places) for one in (mean, rstd))
    weight, bias = (one.view(groups, -1, *places) for one in (weight, bias))
    normal = (source.unflatten(1, (groups, -1)) - shift) * scale
    return torch.addcmul(bias, normal, weight).flatten(1, 2), mean, rstd


torch.library.register_fake("keel::_group_statistics", _statistics_shapes)
GROUP_STATISTICS = keel._group_statistics.default

STAND_INS = {_ATTENTION: _attention_twin, _GROUP_NORM: _group_norm}
ORIGINALS = {**dict.fromkeys(ATTENTIONS, _ATTENTION), GROUP_STATISTICS: _GROUP_NORM}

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
        and logits.size(1) <= _C.max_fused_classes
        and logits.numel() <= 2**31
        and (target.dim(), target.dtype) == (1, torch.int64)
        and target.size(0) == logits.size(0)
        and (weight is None or (weight.dtype == dtype and not weight.requires_grad))
    ):
        return _CrossEntropy.apply(logits, target, weight, reduction, ignore_index, dtype)  # type: ignore[no-untyped-call]
    composite = aten.cross_entropy_loss.default.decompose
    return composite(logits, target, weight, reduction, ignore_index, label_smoothing)


# --- Resampling ----------------------------------------------------------------------

# PyTorch traces these as indexing, whose backward pass is a scatter.
_RESAMPLERS = [
    *(
        f"{kind}{axes}d"
        for kind in ("upsample_nearest", "_upsample_nearest_exact")
        for axes in "123"
    ),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"),
]


def _resample(kernel: Any, source: Tensor, sizes: Any, *rest: Any) -> Any:
    *corners, scales = rest
    sizes = upsample_compute_output_size(source.shape, sizes, scales)
    return kernel(source, sizes, *corners, *(scales or [None] * len(sizes)))


def _resampled_shape(source: Tensor, sizes: Any, *rest: Any, **options: Any) -> Tensor:
    form = suggest_memory_format(source)
    return torch.empty(
        (*source.shape[:2], *sizes), dtype=source.dtype, device="meta", memory_format=form
    )


def _resampling_gradient_shape(gradient: Tensor, _: Any, sizes: Any, *rest: Any) -> Tensor:
    return _resampled_shape(gradient, sizes[2:])


# --- The Python kernels that a trace uses -----------------------------------------------


def _python_kernels() -> Iterator[tuple[Any, dict[DispatchKey, Any]]]:
    loss = aten.cross_entropy_loss.default
    yield loss, loss.py_kernels | {DispatchKey.AutogradPrivateUse1: _cross_entropy}
    for name in _RESAMPLERS:
        forms = getattr(aten, name)
        resample = functools.partial(_resample, forms.default)
        keys = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd
        yield forms.vec, dict.fromkeys(keys, resample)
        yield forms.default, {DispatchKey.Meta: _resampled_shape}
        yield (
            getattr(aten, f"{name}_backward").default,
            {DispatchKey.Meta: _resampling_gradient_shape},
        )


def _swap(kernels: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    earlier = [(each, each.py_kernels) for each, _ in kernels]
    for each, table in kernels:
        each.py_kernels = table
        each._dispatch_cache.clear()
    return earlier


@contextlib.contextmanager
def keels_kernels() -> Iterator[None]:
    """Only for a while, since other devices' graphs and torch.export's must stay as they are."""
    earlier = _swap(list(_python_kernels()))
    try:
        yield
    finally:
        _swap(earlier)


# --- Batch norm ----------------------------------------------------------------------

UPDATING_NORM = aten._native_batch_norm_legit_functional.default


def _store_of(statistic: Node, updated: Node) -> Node | None:
    """The copy of `updated` into the buffer `statistic`, if the graph has no other use for it."""
    stores = [user for user in statistic.users if user.target is aten.copy_.default]
    readers = sum(user.op != "output" for user in statistic.users)  # a checkpoint saves it
    alone = statistic.op == "placeholder" and len(stores) == 1 and readers == 2
    return stores[0] if alone and stores[0].args[:2] == (statistic, updated) else None


def update_statistics_in_place(module: GraphModule) -> None:
    """A trace clones batch norm's running statistics, updates the clones and copies them back."""
    for norm in calls_of(module, UPDATING_NORM):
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
