"""`torch.mps` and `torch.backends.mps`, answered by Keel."""

import torch

from torch_keel import _C, api
from torch_keel._hooks.dropin import cuda, rng_states
from torch_keel._hooks.patches import drop_in, returning


def set_per_process_memory_fraction(fraction: float) -> None:
    """MPS takes a fraction of its recommended limit, up to 2, and 0 for no limit."""
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    if not 0 <= fraction <= 2:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~2")
    api.set_memory_limit(None)
    if 0 < fraction < 1:
        api.set_memory_limit(int(fraction * api.get_memory_limit()))


def install() -> None:
    shared = {name: getattr(api, name) for name in api.__all__}
    own = {
        "Event": cuda.Event,
        "_is_in_bad_fork": _C.in_bad_fork,
        "set_per_process_memory_fraction": set_per_process_memory_fraction,
        "set_rng_state": rng_states.set_rng_state,
    }
    cuda.answer_for(torch.mps, **shared | own)
    drop_in.set(torch.mps.profiler, start=returning(None), stop=returning(None))
    cuda.answer_for(
        torch.backends.mps,
        is_available=api.is_available,
        is_built=returning(True),
        is_macos_or_newer=returning(True),
        is_macos13_or_newer=returning(True),
        get_name=api.get_device_name,
        get_core_count=lambda: api.get_device_properties().multi_processor_count,
    )
