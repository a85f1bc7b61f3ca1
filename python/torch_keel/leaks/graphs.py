"""What the autograd graph behind some tensors keeps alive."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from torch import Tensor

from torch_keel.leaks.sites import Line, line_that_made


@dataclass
class Graph:
    sequence_numbers: list[int] = field(default_factory=list)  # one for each node
    saved_from: set[Line] = field(default_factory=set)  # where its saved tensors were made


@cache
def _saved_attributes(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def _saved_tensors(node: Any) -> Iterator[Tensor]:
    """Read raw, since unpacking would run hooks, such as a checkpoint's recomputation."""
    node_type: type = type(node)
    for name in _saved_attributes(node_type):
        try:
            saved = getattr(node, name)
        except RuntimeError:  # a list that backward() has freed
            continue
        for item in saved if isinstance(saved, tuple) else (saved,):
            if isinstance(data := getattr(item, "data", None), Tensor):
                yield data


def graph_behind(tensors: Iterable[Tensor]) -> Graph:
    graph = Graph()
    waiting: list[Any] = [tensor.grad_fn for tensor in tensors]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is None or node in seen or not node.next_functions:
            continue
        seen.add(node)
        graph.sequence_numbers.append(node._sequence_nr())
        graph.saved_from.update(filter(None, map(line_that_made, _saved_tensors(node))))
        waiting.extend(following for following, _ in node.next_functions)
    return graph
