"""A kernel is free to lay its result out otherwise than the trace assumed, and a view then copies
if it must. This marks the few tensors whose layout shows, and gives convolutions the one they like.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_contiguous_or_false
from torch.fx import GraphModule, Node

from torch_keel import api
from torch_keel.compiler.graphs import (
    base_of,
    calls_of,
    is_built_in,
    name_of,
    results_of,
    size_now,
    value_of,
)

aten = torch.ops.aten

_MARK = "keel_keeps_layout"
_REINTERPRETING = (aten.view.dtype, aten.view_as_complex.default, aten._reshape_alias.default)
_SHORT_NAMES = {torch.float16: "f16", torch.bfloat16: "bf16"}
# A convolution with fewer, such as a decoder's last, is ten times faster in the contiguous format.
_FEWEST_OUTPUTS = 16
_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def takes_strides(node: Node) -> bool:
    return name_of(node).startswith("as_strided")


def _exposed(module: GraphModule, visible: int | None) -> Iterator[Any]:
    yield from results_of(module)[:visible]
    for node in module.graph.nodes:
        if takes_strides(node) or node.target in _REINTERPRETING:
            yield node.args[0]
        elif node.op == "call_function" and not is_built_in(node.target):
            yield from node.all_input_nodes


def mark_exposed(module: GraphModule, visible: int | None = None) -> None:
    """The user sees the first `visible` results, and a custom operator its arguments. The trace has
    dropped each contiguous() that it took to do nothing."""
    for node in _exposed(module, visible):
        if isinstance(node, Node) and isinstance(value_of(node), Tensor):
            base_of(node).meta[_MARK] = True


def is_exposed(node: Node) -> bool:
    return _MARK in node.meta


def nesting_of(value: Tensor) -> list[int] | None:
    """Its dimensions from the outermost in memory, or None unless it is dense."""
    dims = range(value.dim())
    if is_contiguous_or_false(value):
        return list(dims)
    sizes, strides = ([*map(size_now, each)] for each in (value.shape, value.stride()))
    order = sorted(dims, key=strides.__getitem__, reverse=True)
    is_dense = all(
        sizes[dim] == 1 or strides[dim] == math.prod(sizes[inner] for inner in order[i + 1 :])
        for i, dim in enumerate(order)
    )
    return order if is_dense and all(sizes) else None


def _has_matrix_cores(weight: Tensor) -> bool:
    if weight.device.type != "keel":
        return False
    shapes = api.get_device_properties(weight.device).matrix_shapes
    return any(name == _SHORT_NAMES.get(weight.dtype) for name, *_ in shapes)


def _multiplications(convolution: Node) -> int:
    source, weight, *_, is_transposed, _, _ = map(value_of, convolution.args)
    pixels = (source if is_transposed else value_of(convolution)).shape
    return math.prod(map(size_now, (pixels[0], *pixels[2:], *weight.shape)))


def _likes_channels_last(convolution: Node) -> bool:
    weight = value_of(convolution.args[1])
    return weight.dim() in _FORMATS and size_now(weight.size(1)) % 8 == 0


def keep_channels_last(module: GraphModule) -> None:
    """On matrix cores a convolution copies any other operand to this format, three times a step.
    A result has its weight's format, which pointwise work, norms and pools then keep."""
    convolutions = [
        node
        for node in calls_of(module, aten.convolution.default)
        if _has_matrix_cores(value_of(node.args[1]))
    ]
    keen = [*filter(_likes_channels_last, convolutions)]
    work, all_work = (sum(map(_multiplications, each)) for each in (keen, convolutions))
    if len(keen) < 2 or 2 * work < all_work:
        return
    for convolution in convolutions:
        source, weight = convolution.all_input_nodes[:2]
        if (form := _FORMATS.get(value_of(weight).dim())) is None:
            continue
        if size_now(value_of(convolution).size(1)) >= _FEWEST_OUTPUTS:
            _convert(weight, form)
        elif is_contiguous_or_false(value_of(source)):
            _convert(source, torch.contiguous_format)


def _convert(operand: Node, form: torch.memory_format) -> None:
    """Autocast's copy can do that. Even a 1x1 filter gets strides that name the format."""
    kinds = (aten.convolution.default, aten.convolution_backward.default)
    users = sorted(user for user in operand.users if user.target in kinds)
    if operand.target in (aten.clone.default, aten._to_copy.default):
        if operand.kwargs.get("memory_format") is form:
            return
        if len(users) == len(operand.users) and not is_exposed(operand):
            return operand.update_kwarg("memory_format", form)
    with operand.graph.inserting_before(users[0]):
        copy = operand.graph.call_function(aten.clone.default, (operand,), {"memory_format": form})
    copy.meta = {key: value for key, value in users[0].meta.items() if key != _MARK}
    copy.meta["val"] = value_of(operand).clone(memory_format=form)
    for user in users:
        user.replace_input_with(operand, copy)
