"""The changes that make "cuda" and "mps" mean Keel."""

from torch_keel import _C
from torch_keel._hooks.dropin import (
    answers,
    cuda,
    data_parallel,
    hiding,
    mps,
    names,
    sensors,
    tensor_types,
)
from torch_keel._hooks.patches import drop_in


def install() -> None:
    for part in (names, answers, cuda, mps, tensor_types, sensors, data_parallel, hiding):
        part.install()
    _C.set_drop_in(True)


def remove() -> None:
    _C.set_drop_in(False)
    drop_in.undo()
