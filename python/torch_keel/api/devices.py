"""Finding, choosing and describing devices."""

import operator
from dataclasses import dataclass

import torch

from torch_keel import _C

DeviceLike = torch.device | str | int | None


def index_of(device: DeviceLike) -> int:
    """The index that `device` names. No device, or one without an index, is the current one."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "keel":
            raise ValueError(f"Expected a keel device, but got: {device}")
        device = device.index
    index = -1 if device is None else operator.index(device)
    if index < 0:
        return current_device()
    if index > 0 and index >= device_count():
        raise RuntimeError(
            f"keel: invalid device ordinal: there is no keel:{index}, "
            f"as device_count() is {device_count()}"
        )
    return index


def device_count() -> int:
    """How many devices Keel can use. This loads the Vulkan driver but opens no device."""
    return _C.device_count()


def is_available() -> bool:
    """Whether there is a usable device. If not, first use raises an error with the remedy."""
    return device_count() > 0


def init() -> None:
    """Open the current device now rather than on first use."""
    get_device_properties()


def is_initialized() -> bool:
    """Whether this process has opened any device."""
    return any(_C.is_open(index) for index in range(_C.max_devices))


def current_device() -> int:
    """The index of this thread's device."""
    return torch._C._accelerator_hooks_get_current_device()


def set_device(device: DeviceLike) -> None:
    """Make `device` this thread's device."""
    torch._C._accelerator_hooks_set_current_device(index_of(device))


class device:
    """A context in which `device` is the current one."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = index_of(device)
        self._previous: list[int] = []

    def __enter__(self) -> None:
        self._previous.append(current_device())
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """A context in which the device of a Keel tensor or storage is the current one."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "keel" else None)


def synchronize(device: DeviceLike = None) -> None:
    """Wait for all recorded work, and raise what went wrong in it, such as a bad index."""
    _C.synchronize(index_of(device))


@dataclass(frozen=True)
class DeviceProperties:
    """What a device can do, after the driver's known faults and KEEL_EMULATE are applied."""

    name: str
    driver: str
    is_software: bool  # a driver that runs on the CPU
    is_integrated: bool  # device memory is the host's
    total_memory: int
    multi_processor_count: int
    max_allocation_bytes: int
    max_push_bytes: int
    max_shared_bytes: int
    max_workgroup_size: int
    has_subgroups: bool
    subgroup_size: int
    has_float16: bool
    has_float16_arithmetic: bool
    has_float64: bool
    matrix_shapes: tuple[tuple[str, int, int, int], ...]  # matrix cores: input type, m, n, k
    has_workgroup_matrices: bool
    preserves_special_values: bool
    preserves_denormals: bool
    has_fused_multiply_add: bool


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    """Describe a device, which opens it."""
    return DeviceProperties(**_C.capabilities(index_of(device)))


def get_device_name(device: DeviceLike = None) -> str:
    """The name that the driver gives the device."""
    return get_device_properties(device).name


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """bfloat16 works everywhere. Without emulation, say whether matrix cores take it."""
    return including_emulation or any(
        shape[0] == "bf16" for shape in get_device_properties().matrix_shapes
    )


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The types that `torch.autocast("keel")` accepts."""
    return [torch.float16, torch.bfloat16]
