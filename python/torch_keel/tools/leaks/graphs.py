"""What the autograd graph behind some tensors keeps alive."""

import gc
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from torch_keel.tools.leaks.sites import Block, blocks_of


@dataclass
class Graph:
    # The sequence numbers of the nodes behind each tensor, less those behind a newer one.
    chains: list[list[int]] = field(default_factory=list)
    saved: set[Block] = field(default_factory=set)

    @cached_property
    def sequence_numbers(self) -> list[int]:
        return [number for chain in self.chains for number in chain]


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


def _newest_nodes(tensors: Iterable[Tensor]) -> list[Any]:
    nodes: list[Any] = []
    with torch._C.DisableTorchFunction():
        for tensor in tensors:
            with suppress(RuntimeError):  # a view whose base has changed may have no valid graph
                nodes.append(tensor.grad_fn)
    return sorted(filter(None, nodes), key=lambda node: -node._sequence_nr())


def graph_behind(tensors: Iterable[Tensor], known: Container[int] = ()) -> Graph:
    """It stops at the nodes whose sequence numbers are `known`."""
    graph, seen = Graph(), set()
    for root in _newest_nodes(tensors):
        waiting, chain = [root], []
        while waiting:
            node = waiting.pop()
            if node is None or node in seen or not node.next_functions:
                continue
            seen.add(node)
            if node._sequence_nr() not in known:
                chain.append(node._sequence_nr())
                graph.saved |= blocks_of(_saved_tensors(node))
                waiting.extend(following for following, _ in node.next_functions)
        if chain:
            graph.chains.append(chain)
    return graph


def all_tensors() -> list[Tensor]:
    """Every one that Python holds, whether or not a variable leads to it."""
    return [one for one in gc.get_objects() if issubclass(type(one), Tensor)]
