"""The changes to PyTorch that the device "keel" needs."""

from torch_keel._hooks.pytorch import distributed, printing, profiling, saving


def install() -> None:
    for part in (printing, distributed, profiling, saving):
        part.install()
