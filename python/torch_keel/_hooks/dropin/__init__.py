"""The changes that make "cuda" and "mps" mean Keel."""

from torch_keel import _C
from torch_keel._hooks.dropin import (
    answers,
    controls,
    cuda,
    custom_operators,
    data_parallel,
    hiding,
    mps,
    names,
    sensors,
    tensor_types,
    torchscript,
)
from torch_keel._hooks.patches import drop_in


def install() -> None:
    for part in (names, answers, cuda, mps, controls, sensors, tensor_types):
        part.install()
    for part in (custom_operators, torchscript, data_parallel, hiding):
        part.install()
    _C.set_drop_in(True)


def remove() -> None:
    _C.set_drop_in(False)
    drop_in.undo()
