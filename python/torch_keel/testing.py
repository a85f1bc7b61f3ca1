"""Faults injected in software, for testing that a program survives them."""

from torch_keel import _C


def lose_device() -> None:
    """Lose the current device now, with its memory's contents, as a GPU reset would."""
    _C.lose_device()


def inject_faults(schedule: str) -> None:
    """Replace the current device's schedule of faults. It is written as `KEEL_FAULT` is."""
    _C.inject_faults(schedule)
