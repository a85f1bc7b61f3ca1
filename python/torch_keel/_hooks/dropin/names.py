"""Makes "cuda" and "mps" other names for "keel", wherever PyTorch takes a device."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.amp import autocast_mode

from torch_keel import _C
from torch_keel._hooks.patches import Function, drop_in

ALIASES = ("cuda", "mps")


def renamed(name: str) -> str:
    """Keel's spelling of a name such as "cuda:1". Other names stay as they are."""
    kind, colon, index = name.partition(":")
    return f"keel{colon}{index}" if kind in ALIASES else name


def _takers_of_devices() -> Iterator[object]:
    """PyTorch's built-in functions, methods and constructors that take a device or its type."""
    fft = torch._C._fft  # type: ignore[attr-defined]
    owners = (torch._C._VariableFunctions, torch._C.TensorBase, fft)
    not_operators = {"as_tensor", "asarray", "new", "new_tensor", "tensor", "type"}
    for name in _C.operators_with_device() | not_operators:
        yield from (getattr(owner, name) for owner in owners if hasattr(owner, name))
    yield from (torch.device, torch.Generator, torch.Stream, torch.Event)
    yield from (torch._C.StorageBase, torch.UntypedStorage, torch._C._nn._parse_to)
    yield from (torch.set_autocast_enabled, torch.get_autocast_dtype, torch.set_autocast_dtype)


@functools.cache
def _hook_built_ins() -> None:
    for taker in _takers_of_devices():
        _C.rename_devices_in(taker)
    _C.default_to_keel(torch.is_autocast_enabled)  # without an argument it asks about CUDA


def _cuda(
    self: torch.Tensor,
    device: torch.device | str | int | None = None,
    non_blocking: bool = False,
    *,
    memory_format: torch.memory_format = torch.preserve_format,
) -> torch.Tensor:
    target = torch.device("keel" if device is None else device)
    if target.type != "keel":
        raise RuntimeError("Invalid device, must be cuda device")
    return self.to(target, non_blocking=non_blocking, memory_format=memory_format)


def _rename_in_amp() -> None:
    """These two compare the name that they were given with a tensor's `device.type`."""

    @drop_in.around(autocast_mode, "_cast")
    def cast(original: Function, value: object, device_type: str, dtype: torch.dtype) -> object:
        return original(value, renamed(device_type), dtype)

    @drop_in.around(torch.amp.GradScaler, "__init__")
    def initialise(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if isinstance(self._device, str):
            self._device = renamed(self._device)


def _rename_in_distributed() -> None:
    """A tensor's `device.type` is compared with the type that was found, and with a mesh's."""
    drop_in.around(torch._utils, "_get_available_device_type")(
        lambda original: (found := original()) and renamed(found)
    )
    if torch.distributed.is_available():

        @drop_in.around(torch.distributed.device_mesh.DeviceMesh, "__init__")
        def mesh(
            original: Function, self: Any, device_type: str, *args: Any, **kwargs: Any
        ) -> None:
            original(self, renamed(device_type), *args, **kwargs)


def install() -> None:
    _hook_built_ins()
    drop_in.set(torch.Tensor, cuda=_cuda)
    drop_in.set(torch, get_autocast_gpu_dtype=lambda: torch.get_autocast_dtype("keel"))
    _rename_in_amp()
    _rename_in_distributed()
