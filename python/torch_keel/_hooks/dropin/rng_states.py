"""The states of generators, in the forms that CUDA and MPS give them."""

import struct
from collections.abc import Iterable

import torch

from torch_keel import _C, api
from torch_keel.api.devices import DeviceLike, index_of
from torch_keel.api.random import in_cuda_form

# Where the seed and the Philox offset lie in a state of each size: CUDA's older form, and MPS's.
# A Keel generator itself takes CUDA's present form.
_SEED_AT = {816: 800, 44: 28}


def get_rng_state(device: DeviceLike = "keel") -> torch.Tensor:
    """In CUDA's form, so that a run can be resumed there."""
    return in_cuda_form(api.get_rng_state(device))


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(api.device_count())]


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = "keel") -> None:
    """Another device's state gives a stream that is as repeatable, but has other numbers."""
    start = _SEED_AT.get(new_state.numel()) if new_state.dtype == torch.uint8 else None
    if start is None:
        api.set_rng_state(new_state, device)
        return
    seed, offset = struct.unpack_from("=QQ", bytes(new_state.tolist()), start)
    _C.default_generator(index_of(device)).manual_seed(seed).set_offset(offset)


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """The machine that saved the states may have had more devices."""
    for index, state in zip(range(api.device_count()), new_states, strict=False):
        set_rng_state(state, index)
