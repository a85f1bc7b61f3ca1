"""What a recorded call returned, and how a replay returns the like."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd.graph import Node
from torch.utils import _pytree as pytree

from torch_keel import _C
from torch_keel.capturing.kinds import is_comparable
from torch_keel.capturing.walk import UnguardableError

_FREED = (
    "Trying to backward through the graph a second time: the captured function that returned "
    "this tensor has already called backward()."
)


def _has_freed_tensors(node: Node) -> bool:
    for name in dir(node):
        if not name.startswith("_raw_saved_"):
            continue
        try:
            # Unpacking would make a checkpoint recompute.
            if getattr(getattr(node, name), "unpack_hook", True) is None:
                getattr(node, name.removeprefix("_raw"))
        except RuntimeError:
            return True
    return False


def _is_spent(tensor: torch.Tensor) -> bool:
    """Whether backward() would raise, because it has run through this tensor's graph."""
    pending, seen = [tensor.grad_fn], set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        if _has_freed_tensors(node):
            return True
        seen.add(node)
        pending += (following for following, _ in node.next_functions)
    return False


def _with_spent_graph(tensor: torch.Tensor) -> torch.Tensor:
    with torch.enable_grad():
        spent: torch.Tensor = torch._C._functions.DelayedError(_FREED, 1)(tensor.requires_grad_())
    return spent


@dataclass
class Results:
    structure: pytree.TreeSpec
    leaves: list[object]  # with None for each tensor
    positions: list[int]  # of the tensors
    spent: list[int]  # the tensors that require a gradient

    @classmethod
    def of(cls, result: object, session: _C.CaptureSession, older: Container[int]) -> "Results":
        """`older` has the ids of objects from before the call, which no copy could stand for."""
        leaves, structure = pytree.tree_flatten(result, lambda part: id(part) in older)
        tensors: list[torch.Tensor] = []
        positions, spent = [], []
        for position, leaf in enumerate(leaves):
            if is_comparable(leaf):
                continue
            passed_on = isinstance(leaf, torch.Tensor) and session.find(leaf) is not None
            if not passed_on and type(leaf) is not torch.Tensor:
                origin = " that it did not make" if id(leaf) in older else ""
                raise UnguardableError(f"it returns a {type(leaf).__name__}{origin}")
            if not passed_on and vars(leaf):
                raise UnguardableError("it returns a tensor with attributes of its own")
            if not passed_on and leaf.requires_grad:
                if not _is_spent(leaf):
                    raise UnguardableError(
                        "it returns a tensor that backward() can still be called on; detach it, "
                        "or use torch.no_grad()"
                    )
                spent.append(len(tensors))
            positions.append(position)
            tensors.append(leaf)
            leaves[position] = None
        session.set_results(tensors)
        return cls(structure, leaves, positions, spent)

    def is_like(self, other: "Results") -> bool:
        same_places = (self.positions, self.spent) == (other.positions, other.spent)
        # NaN is like NaN, and 1 is not like 1.0.
        same_values = repr(self.leaves) == repr(other.leaves)
        return self.structure == other.structure and same_places and same_values

    def build(self, tensors: list[torch.Tensor]) -> Any:
        for index in self.spent:
            tensors[index] = _with_spent_graph(tensors[index])
        leaves = self.leaves.copy()
        for position, tensor in zip(self.positions, tensors, strict=True):
            leaves[position] = tensor
        if self.structure.is_leaf():
            return leaves[0]
        return pytree.tree_unflatten(leaves, self.structure)
