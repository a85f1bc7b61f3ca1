"""Gives each run of a sample its own copy of the arguments."""

import torch
from torch.utils._pytree import tree_leaves, tree_map


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def with_gaps(tensor):
    """The same values transposed in memory, at an odd offset, with a gap after each element."""
    if tensor.layout != torch.strided or tensor.numel() == 0:
        return tensor
    wide = torch.zeros(2 * tensor.numel() + 1, dtype=tensor.dtype)
    view = wide[1::2].view(tensor.shape[::-1]).permute(tuple(reversed(range(tensor.dim()))))
    return view.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


def map_arguments(function, tree):
    """Like tree_map, but a torch.Size stays one."""
    return tree_map(function, tree, is_leaf=lambda node: isinstance(node, torch.Size))


class Placement:
    """Copies CPU tensors with their storages, so that strides, offsets and aliasing survive.

    With `exact`, floating-point tensors and dtypes become float64.
    """

    def __init__(self, device, exact=False):
        self.device = device
        self.exact = exact
        self._storages = {}
        self._tensors = {}

    def __call__(self, tree):
        return map_arguments(self._place, tree)

    def dtype(self, dtype):
        return torch.float64 if self.exact and dtype.is_floating_point else dtype

    def keywords(self, kwargs):
        return self(kwargs) | ({"device": self.device} if kwargs.get("device") else {})

    def _place(self, value):
        if isinstance(value, torch.dtype):
            return self.dtype(value)
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._tensors:
            copy = self._copy(value.detach()).requires_grad_(value.requires_grad)
            self._tensors[id(value)] = (value, copy)
        return self._tensors[id(value)][1]

    def _copy(self, tensor):
        dtype = self.dtype(tensor.dtype)
        if tensor.layout != torch.strided or tensor.is_conj() or tensor.is_neg():
            return tensor.to(self.device, dtype, copy=True)
        storage = tensor.untyped_storage()
        key = (storage.data_ptr(), tensor.dtype)
        if key not in self._storages:
            whole = torch.empty(0, dtype=tensor.dtype).set_(storage)
            self._storages[key] = whole.to(self.device, dtype, copy=True)
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
        return self._storages[key].as_strided(*layout).detach()
