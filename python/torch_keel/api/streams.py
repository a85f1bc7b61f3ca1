"""Streams and events. A device's streams share one queue, so work runs in the order recorded."""

from contextlib import AbstractContextManager, nullcontext

import torch

from torch_keel.api.devices import DeviceLike, index_of

# Both default to the accelerator, which is Keel. PyTorch refuses subclasses as arguments.
Stream = torch.Stream
Event = torch.Event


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
