"""What `.is_cuda`, `.is_mps` and `device.type` say of Keel.

A script asks whether it is on the GPU, and is told yes. A library asks whether it may launch
CUDA kernels, and is told the truth.
"""

import codecs
import functools
import os
import site
import sys
from types import ModuleType
from typing import Any

import torch

from torch_keel import _C
from torch_keel._hooks.dropin.names import ALIASES
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, drop_in, permanent
from torch_keel.tools.leaks.sites import LIBRARY_PREFIXES

_NAMES = ("keel", *ALIASES)


class DeviceType(str):
    """What a script gets for `device.type`: "keel", but equal to "cuda" and "mps" too."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(other) in _NAMES

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: Any) -> bool:
        return any(part in name for name in _NAMES)

    def startswith(self, *args: Any) -> bool:
        return any(name.startswith(*args) for name in _NAMES)

    def __reduce__(self) -> tuple[Any, ...]:
        # This is the one call that gives a plain string and that `weights_only` loading allows.
        return codecs.encode, (codecs.encode("keel", "rot13"), "rot13")


_ANSWERS = {
    "is_cuda": (torch.Tensor, True),
    "is_mps": (torch.Tensor, True),
    "type": (torch.device, DeviceType("keel")),
}


@functools.cache
def _library_prefixes() -> tuple[str, ...]:
    installed = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    folders = [*installed, site.getusersitepackages()]
    return *LIBRARY_PREFIXES, *(f"{folder}{os.sep}" for folder in folders)


def _answer_in_compiled_code(dynamo: ModuleType) -> None:
    """Dynamo reads attributes on a script's behalf, and must take the branches that it would."""
    variables, translator = dynamo.variables, dynamo.symbolic_convert.InstructionTranslatorBase
    dynamo.utils.common_constant_types.add(DeviceType)

    def is_on_keel(variable: Any, owner: type) -> bool:
        if owner is torch.Tensor:
            device = variable.device if isinstance(variable, variables.TensorVariable) else None
        else:
            device = variable.as_python_constant() if variable.is_python_constant() else None
        return isinstance(device, torch.device) and device.type == "keel"

    @permanent.around(translator, "_load_attr")
    def load_for_scripts(original: Function, self: Any, name: str) -> None:
        if drop_in and name in _ANSWERS:
            owner, answer = _ANSWERS[name]
            is_library = str(self.f_globals.get("__file__")).startswith(_library_prefixes())
            if not is_library and is_on_keel(self.stack[-1].realize(), owner):
                self.stack[-1] = variables.ConstantVariable.create(answer)
                return
        original(self, name)


@functools.cache
def install() -> None:
    """These hooks stay, and answer only while the drop-in is on."""
    for name, (owner, answer) in _ANSWERS.items():
        _C.answer_scripts(getattr(owner, name), answer, list(_library_prefixes()))
    when_imported("torch._dynamo", _answer_in_compiled_code)
