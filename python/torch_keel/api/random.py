"""Seeds and states of each device's default generator. Seeding never loads the driver."""

from collections.abc import Iterable

import torch

from torch_keel import _C
from torch_keel.api.devices import DeviceLike, device_count, index_of

# Keel's state is a version and then CUDA's, with more after it only under KEEL_RNG=cpu.
_VERSION_BYTES, _CUDA_BYTES = 8, 16


def in_cuda_form(state: torch.Tensor) -> torch.Tensor:
    """Just the seed and the offset of one of Keel's states. Any other stays as it is."""
    return state[_VERSION_BYTES:].clone() if len(state) == _VERSION_BYTES + _CUDA_BYTES else state


def _generator(device: DeviceLike = None) -> torch.Generator:
    return _C.default_generator(index_of(device))


def manual_seed(seed: int) -> None:
    """Seed the current device."""
    _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed every device. `torch.manual_seed` calls this."""
    for index in range(_C.max_devices):
        _C.default_generator(index).manual_seed(int(seed))


def seed() -> None:
    """Give the current device a random seed."""
    _generator().seed()


def seed_all() -> None:
    """Give every device the same random seed."""
    manual_seed_all(_generator().seed())


def initial_seed() -> int:
    """The current device's seed."""
    return _generator().initial_seed()


def get_rng_state(device: DeviceLike = "keel") -> torch.Tensor:
    """The generator's state, as a CPU byte tensor."""
    return _generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    """The state of every device's generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = "keel") -> None:
    """Restore a state from `get_rng_state`, even one that `map_location` moved to a device."""
    _generator(device).set_state(new_state.cpu().contiguous())


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restore the states from `get_rng_state_all`."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
