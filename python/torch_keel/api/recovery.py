"""What is left of a device that could not be recovered."""

from typing import TypeVar

import torch
from torch.utils._pytree import tree_map_only

from torch_keel import _C

_Tree = TypeVar("_Tree")


def last_snapshot(tensors: _Tree) -> _Tree:
    """A tensor, or nested dicts and lists of them, on the CPU as it was at the last snapshot.

    It works after `DeviceLostError`. Tensors that share memory still do, and others are kept as is.
    """
    storages: dict[int, torch.UntypedStorage] = {}

    def salvage(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout != torch.strided:
            raise TypeError(f"keel: last_snapshot() takes dense tensors, not {tensor.layout} ones")
        key = tensor.untyped_storage()._cdata
        if key not in storages:
            storages[key] = _C.salvage(tensor).untyped_storage()
        copy = torch.empty(0, dtype=tensor.dtype, device="cpu")
        copy.set_(storages[key], tensor.storage_offset(), tensor.shape, tensor.stride())
        copy = copy.conj() if tensor.is_conj() else copy
        return torch._neg_view(copy) if tensor.is_neg() else copy

    def is_on_keel(value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.is_keel  # type: ignore[attr-defined]

    salvaged: _Tree = tree_map_only(is_on_keel, salvage, tensors)
    return salvaged
