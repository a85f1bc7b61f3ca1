"""The changes to PyTorch that the device "keel" needs."""

from torch_keel._hooks.pytorch import (
    compiling,
    device_lists,
    distributed,
    printing,
    profiling,
    saving,
)


def install() -> None:
    for part in (printing, compiling, device_lists, distributed, profiling, saving):
        part.install()
