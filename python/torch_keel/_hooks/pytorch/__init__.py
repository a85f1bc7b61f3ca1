"""The changes to PyTorch that the device "keel" needs."""

from torch_keel._hooks.pytorch import distributed, printing, profiling


def install() -> None:
    for part in (printing, distributed, profiling):
        part.install()
