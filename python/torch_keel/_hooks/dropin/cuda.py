"""`torch.cuda`, answered by Keel."""

import dataclasses
import functools
import inspect
import uuid
from types import ModuleType
from typing import Any

import torch

from torch_keel import _C, api
from torch_keel._hooks.dropin import rng_states
from torch_keel._hooks.patches import drop_in, returning
from torch_keel.api.devices import DeviceLike, index_of

# Scripts read 8.0 as "has bfloat16 and fused attention", and more as "has float8".
CAPABILITY = (8, 0)


class _MakesItsBase(type):
    """PyTorch refuses subclasses of streams and events, so these only take CUDA's arguments."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__bases__)


class Event(torch.Event, metaclass=_MakesItsBase):
    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Any:
        return torch.Event(enable_timing=enable_timing, interprocess=interprocess)


class Stream(torch.Stream, metaclass=_MakesItsBase):
    def __new__(cls, device: DeviceLike = None, priority: int = 0, **identity: int) -> Any:
        if identity:
            return torch.Stream(priority=priority, **identity)
        return torch.Stream(torch.device("keel", index_of(device)), priority=priority)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, 0


@dataclasses.dataclass(frozen=True)
class DeviceProperties(api.DeviceProperties):
    """Keel's, with the fields that code reads from CUDA's."""

    major: int
    minor: int
    warp_size: int
    max_threads_per_block: int
    max_threads_per_multi_processor: int
    shared_memory_per_block: int
    gcnArchName: str
    uuid: uuid.UUID


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    own = api.get_device_properties(device)
    return DeviceProperties(
        **vars(own),
        major=CAPABILITY[0],
        minor=CAPABILITY[1],
        warp_size=own.subgroup_size,
        max_threads_per_block=own.max_workgroup_size,
        max_threads_per_multi_processor=own.max_workgroup_size,  # at the least
        shared_memory_per_block=own.max_shared_bytes,
        gcnArchName=own.name,
        uuid=uuid.uuid5(uuid.NAMESPACE_OID, f"keel:{index_of(device)} {own.name}"),
    )


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    index_of(device)
    return CAPABILITY


def make_graphed_callables(callables: object, *args: object, **kwargs: object) -> object:
    """The callables themselves, which compute what their graphs would."""
    return callables


def _distinct(value: object) -> object:
    """Dynamo has a rule for each of PyTorch's names, and refuses one function under two rules."""
    if not inspect.isroutine(value):
        return value

    @functools.wraps(value)
    def forward(*args: object, **kwargs: object) -> object:
        return value(*args, **kwargs)

    return forward


def answer_for(module: ModuleType, /, **answers: object) -> None:
    """Set those of the names that `module` has."""
    drop_in.set(
        module, **{name: _distinct(answers[name]) for name in answers.keys() & vars(module)}
    )


def _replacements() -> dict[str, object]:
    shared = {name: getattr(api, name) for name in api.__all__}
    return shared | {
        "Event": Event,
        "Stream": Stream,
        "_exchange_device": torch._C._accelerator_hooks_exchange_device,
        "_get_device_index": torch._utils._get_device_index,
        "_is_in_bad_fork": _C.in_bad_fork,
        "_lazy_init": returning(None),
        "_maybe_exchange_device": torch._C._accelerator_hooks_exchange_device,
        "can_device_access_peer": returning(False),
        "default_generators": tuple(map(_C.default_generator, range(_C.max_devices))),
        "get_allocator_backend": returning("native"),
        "get_arch_list": lambda: [],
        "get_device_capability": get_device_capability,
        "get_device_properties": get_device_properties,
        "get_rng_state": rng_states.get_rng_state,
        "get_rng_state_all": rng_states.get_rng_state_all,
        "is_tf32_supported": returning(True),
        "make_graphed_callables": make_graphed_callables,
        "set_rng_state": rng_states.set_rng_state,
        "set_rng_state_all": rng_states.set_rng_state_all,
    }


def install() -> None:
    cuda, replacements = torch.cuda, _replacements()
    for module in (cuda, cuda.graphs, cuda.memory, cuda.random, cuda.streams):
        answer_for(module, **replacements)
    if torch.distributed.is_available():
        drop_in.set(torch.distributed, is_nccl_available=returning(True))
