"""Gives each run of a sample its own copy of the arguments, and brings the results back."""

import torch


def leaves_of(tree):
    """Like torch's tree_leaves, which would take a third of the run's time."""
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, (tuple, list)):
        return [leaf for branch in tree for leaf in leaves_of(branch)]
    return [tree]


def tensors_in(tree):
    return [leaf for leaf in leaves_of(tree) if isinstance(leaf, torch.Tensor)]


def seed_generators(seed):
    """torch.manual_seed also formats a stack trace for each kind of device that is not open."""
    torch.default_generator.manual_seed(seed)
    torch.keel.manual_seed(seed)


def with_gaps(tensor):
    """The same values transposed in memory, at an odd offset, with a gap after each element."""
    if tensor.layout != torch.strided or tensor.numel() == 0:
        return tensor
    wide = torch.zeros(2 * tensor.numel() + 1, dtype=tensor.dtype)
    view = wide[1::2].view(tensor.shape[::-1]).permute(tuple(reversed(range(tensor.dim()))))
    return view.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


def map_arguments(function, tree):
    """Like torch's tree_map, but a torch.Size stays one."""
    if isinstance(tree, dict):
        return {key: map_arguments(function, value) for key, value in tree.items()}
    if isinstance(tree, torch.Size) or not isinstance(tree, (tuple, list)):
        return function(tree)
    branches = [map_arguments(function, branch) for branch in tree]
    return getattr(tree, "_make", type(tree))(branches)


def _is_plain(tensor):
    """Whether its storage and its layout say all about its values."""
    special = tensor.is_nested or tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()
    return tensor.layout == torch.strided and not special


def _over(storage, tensor):
    """A view of `storage` with the tensor's dtype and layout."""
    empty = torch.empty(0, dtype=tensor.dtype, device=storage.device)
    return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def read_back(results):
    """The results on the CPU, for one wait: processes that wait on one GPU slow each other."""
    tensors = [t for t in tensors_in(results) if t.is_keel and _is_plain(t) and t.numel()]
    if not tensors:
        torch.keel.synchronize()
        return results
    storages = [
        torch.empty(0, dtype=torch.uint8, device=t.device).set_(t.untyped_storage())
        for t in tensors
    ]
    pieces = torch.cat(storages).cpu().split([len(storage) for storage in storages])
    copies = {
        id(tensor): _over(piece.clone().untyped_storage(), tensor)
        for tensor, piece in zip(tensors, pieces, strict=True)
    }
    return map_arguments(lambda leaf: copies.get(id(leaf), leaf), results)


class Placement:
    """Copies CPU tensors with their storages, so that strides, offsets and aliasing survive.

    With `exact`, floating-point tensors and dtypes become float64, and complex ones complex128.
    With `nudge`, a seed, their
    elements first move by a step or two of their own type.
    """

    def __init__(self, device, exact=False, nudge=None):
        self.device = device
        self.exact = exact
        self._nudges = None if nudge is None else torch.Generator().manual_seed(nudge)
        self._storages = {}
        self._tensors = {}

    def __call__(self, tree):
        return map_arguments(self._place, tree)

    def dtype(self, dtype):
        if self.exact and dtype.is_complex:
            return torch.complex128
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
        if not _is_plain(tensor):
            return tensor.to(self.device, dtype, copy=True)
        storage = tensor.untyped_storage()
        key = (storage.data_ptr(), tensor.dtype)
        if key not in self._storages:
            whole = torch.empty(0, dtype=tensor.dtype).set_(storage)
            if self._nudges is not None and whole.dtype.to_real().is_floating_point:
                steps = torch.randint(-1, 2, whole.shape, generator=self._nudges)
                whole = whole * (1 + steps * torch.finfo(whole.dtype).eps).to(whole.dtype)
            self._storages[key] = whole.to(self.device, dtype, copy=True)
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
        return self._storages[key].as_strided(*layout).detach()
