"""Finds RMS norm that is written out by hand in a trace without gradients, and calls the operator.

The tape makes one kernel of it either way. But a decoding step waits for the host, and these seven
calls are nearly a third of a language model's.
"""

import logging
import operator
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false
from torch.fx import GraphModule, Node

from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import calls_of, is_widening, replace_node, value_of

log = logging.getLogger("torch_keel.compiler")

aten = torch.ops.aten


def _arguments(node: Any, target: Any, count: int) -> Any:
    """Those of a call whose result has one use, or as many Nones."""
    is_it = isinstance(node, Node) and node.target is target and len(node.users) == 1
    return node.args if is_it and len(node.args) == count and not node.kwargs else [None] * count


def _only_user(node: Node, target: Any) -> Node | None:
    (user, *others) = node.users
    return user if user.target is target and not others else None


def _weight_in(product: Node, normal: Node) -> Node | None:
    others = [one for one in product.all_input_nodes if one is not normal]
    if len(others) != 1 or not patterns.is_plain(others[0]):
        return None
    weight, rows = value_of(others[0]), value_of(normal)
    is_sized = weight.dim() == 1 and isinstance(weight.size(0), int)
    fits = is_sized and (weight.size(0), weight.dtype) == (rows.size(-1), rows.dtype)
    return others[0] if fits else None


def _replace(root: Node) -> bool:
    (total,) = _arguments(root, aten.rsqrt.default, 1)
    mean, epsilon = _arguments(total, aten.add.Tensor, 2)
    squares, dims, keeps_dim = _arguments(mean, aten.mean.dim, 3)
    x, power = _arguments(squares, aten.pow.Tensor_Scalar, 2)
    if power != 2 or not keeps_dim or type(epsilon) is not float or not patterns.is_plain(x):
        return False
    value, last = value_of(x), _only_user(root, aten.mul.Tensor)
    if not last or set(last.args) != {x, root} or value.dtype is not torch.float32:
        return False
    is_by_row = value.dim() > 0 and dims in ([-1], [value.dim() - 1])
    if not is_by_row or not is_contiguous_or_false(value):
        return False
    if not isinstance(width := value.size(-1), int) or width == 0:
        return False

    # The kernel computes in fp32, whatever it loads and stores.
    if is_widening(x) and (cast := _only_user(last, aten._to_copy.default)):
        narrow = value_of(x.args[0])
        if (value_of(cast).dtype, value_of(cast).device) == (narrow.dtype, narrow.device):
            x, last = x.args[0], cast
    product = _only_user(last, aten.mul.Tensor)
    weight = product and _weight_in(product, last)
    last = product if product and weight else last
    with last.graph.inserting_before(last):
        norm = last.graph.call_function(aten._fused_rms_norm.default, (x, [width], weight, epsilon))
        normal = last.graph.call_function(operator.getitem, (norm, 0))
    norm.meta["val"], normal.meta = (value_of(last), value_of(root)), last.meta
    replace_node(last, normal)
    return True


def fuse_norms(module: GraphModule) -> None:
    if sum(map(_replace, calls_of(module, aten.rsqrt.default))):
        log.info("RMS norm that is written out runs as one operator")
        module.graph.eliminate_dead_code()
