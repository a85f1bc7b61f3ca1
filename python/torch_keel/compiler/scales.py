"""Finds, in one of Dynamo's graphs, a number that scales the large result of a small linear layer,
as in a low-rank adapter, and scales the weight instead. No scaled copy of the gradient is made."""

import logging
import math
import operator

import torch
import torch.nn.functional as F
from torch.fx import GraphModule, Node

from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import calls_of, size_now, value_of

log = logging.getLogger("torch_keel.compiler")

# Otherwise a scaled weight may leave the range where the result would not.
_DTYPES = (torch.float32, torch.bfloat16)
_LARGEST = 2**20
_FEWEST_ROWS_PER_FEATURE = 8


def _move(linear: Node) -> bool:
    operands = patterns.linear_operands(linear)
    if not operands or operands[2] is not None or len(linear.users) != 1:
        return False
    (step,) = linear.users
    is_scaled = patterns.steps_to(step, lambda node: node is linear) == [linear, step]
    scale = patterns.factor_of(step) if is_scaled else None
    *rows, features = map(size_now, value_of(operands[0]).shape)
    is_small = math.prod(rows) >= _FEWEST_ROWS_PER_FEATURE * features
    if scale is None or not is_small or not 1 / _LARGEST <= abs(scale) <= _LARGEST:
        return False
    before, after = value_of(linear), value_of(step)
    if before.dtype not in _DTYPES or before.requires_grad != after.requires_grad:
        return False
    with linear.graph.inserting_before(linear):
        linear.update_arg(1, linear.graph.call_function(operator.mul, (operands[1], scale)))
    patterns.replace([step], linear)
    return True


def scale_weights(module: GraphModule) -> None:
    if sum(map(_move, calls_of(module, F.linear))):
        log.info("a linear layer's scale moves to its weight")
