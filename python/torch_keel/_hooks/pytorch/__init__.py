"""The changes to PyTorch that the device "keel" needs."""

from torch_keel._hooks.pytorch import (
    compiling,
    device_lists,
    distributed,
    packed_attention,
    printing,
    profiling,
    saving,
)


def install() -> None:
    parts = printing, compiling, device_lists, distributed, packed_attention, profiling, saving
    for part in parts:
        part.install()
