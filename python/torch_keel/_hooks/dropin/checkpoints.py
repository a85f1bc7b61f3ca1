"""Opens what was saved on CUDA or MPS: tensors, and the states of generators."""

import struct
from collections.abc import Iterable
from typing import Any

import torch
from torch import serialization

from torch_keel import _C, api
from torch_keel._hooks.dropin.names import renamed
from torch_keel._hooks.patches import Function, drop_in
from torch_keel.api.devices import DeviceLike, index_of

# Where the seed and the Philox offset lie in a state of each size: CUDA's, its older form, and
# MPS's. Keel's own states have other sizes.
_SEED_AT = {16: 0, 816: 800, 44: 28}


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


def install() -> None:
    @drop_in.around(serialization, "default_restore_location")
    def restore_on_keel(original: Function, storage: Any, location: Any) -> Any:
        return original(storage, renamed(location) if isinstance(location, str) else location)

    @drop_in.around(serialization, "_get_restore_location")
    def choose_on_keel(original: Function, map_location: Any) -> Any:
        # In {"cuda:0": "cuda:1"}, the key must also match what was saved as Keel's.
        if isinstance(map_location, dict):
            keys = [key for key in map_location if isinstance(key, str)]
            map_location = {renamed(key): map_location[key] for key in keys} | map_location
        return original(map_location)
