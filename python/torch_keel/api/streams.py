"""Streams and events. A device's streams share one queue, so work runs in the order recorded."""

from contextlib import AbstractContextManager, nullcontext

import torch

from torch_keel.api.devices import DeviceLike, index_of


def _device(device: DeviceLike) -> torch.device:
    return torch.device("keel", index_of(device))


class Stream(torch.Stream):
    """A `torch.Stream` on a Keel device."""

    def __new__(cls, device: DeviceLike = None, priority: int = 0) -> "Stream":
        return super().__new__(cls, _device(device), priority=priority)


class Event(torch.Event):
    """A `torch.Event` on a Keel device. `elapsed_time` is in milliseconds of the GPU's clock."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> "Event":
        if interprocess:
            raise NotImplementedError("keel: events cannot be shared between processes")
        return super().__new__(cls, "keel", enable_timing=enable_timing, blocking=blocking)


def current_stream(device: DeviceLike = None) -> torch.Stream:
    """This thread's stream on the device."""
    return torch.accelerator.current_stream(index_of(device))


def default_stream(device: DeviceLike = None) -> torch.Stream:
    """The stream that each thread starts with."""
    current = current_stream(device)
    return torch.Stream(
        stream_id=0, device_index=current.device_index, device_type=current.device_type
    )


def set_stream(stream: torch.Stream) -> None:
    """Make `stream` this thread's stream, and its device the current one."""
    torch.accelerator.set_stream(stream)


def stream(stream: torch.Stream | None) -> AbstractContextManager[object]:
    """A context in which `stream` is the current one. `None` changes nothing."""
    return nullcontext() if stream is None else stream
