"""What `.is_cuda`, `.is_mps`, `.type()`, `device.type` and `str(device)` say of Keel.

A script asks whether it is on the GPU, and is told yes. A library asks whether it may launch
CUDA kernels, and is told the truth.
"""

import functools
import re
from types import ModuleType
from typing import Any

import torch

from torch_keel import _C
from torch_keel._hooks.dropin.device_names import DeviceName, teach_configuration_libraries
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, drop_in, permanent
from torch_keel._user_code import is_users

_ANSWERS = {
    "is_cuda": (torch.Tensor, True),
    "is_mps": (torch.Tensor, True),
    "type": (torch.device, DeviceName("keel")),
}


def _answer_in_compiled_code(dynamo: ModuleType) -> None:
    """Dynamo reads attributes on a script's behalf, and must take the branches that it would."""
    variables, translator = dynamo.variables, dynamo.symbolic_convert.InstructionTranslatorBase
    dynamo.utils.common_constant_types.add(DeviceName)

    def is_on_keel(variable: Any, owner: type) -> bool:
        if owner is torch.Tensor:
            device = variable.device if isinstance(variable, variables.TensorVariable) else None
        else:
            device = variable.as_python_constant() if variable.is_python_constant() else None
        return isinstance(device, torch.device) and device.type == "keel"

    def is_script(frame: Any) -> bool:
        return is_users(str(frame.f_globals.get("__file__")))

    def name_for_scripts(frame: Any, named: Any) -> None:
        """Dynamo itself computes str(device), f"{device}" and x.type()."""
        result: Any = frame.stack[-1] if drop_in else None
        if type(result) is variables.ConstantVariable and type(result.value) is str:
            if re.fullmatch(r"keel(:\d+)?", result.value):
                is_name = named is not None and is_on_keel(named.realize(), torch.device)
            else:
                is_name = re.fullmatch(r"torch\.keel\.\w+Tensor", result.value) is not None
            if is_name and is_script(frame):
                frame.stack[-1] = variables.ConstantVariable.create(DeviceName(result.value))

    @permanent.around(translator, "call_function")
    def call(original: Function, self: Any, fn: Any, args: Any, kwargs: Any) -> None:
        original(self, fn, args, kwargs)
        name_for_scripts(self, args[-1] if args else None)

    @permanent.around(translator, "_format_value")
    def format_value(original: Function, self: Any, *how: Any) -> None:
        """From torch 2.14, a plain field of an f-string makes no call."""
        value = self.stack[-1]
        original(self, *how)
        name_for_scripts(self, value)

    @permanent.around(translator, "_load_attr")
    def load_for_scripts(original: Function, self: Any, name: str) -> None:
        if drop_in and name in _ANSWERS:
            owner, answer = _ANSWERS[name]
            if is_script(self) and is_on_keel(self.stack[-1].realize(), owner):
                self.stack[-1] = variables.ConstantVariable.create(answer)
                return
        original(self, name)


@functools.cache
def install() -> None:
    """These hooks stay, and answer only while the drop-in is on."""
    for name, (owner, answer) in _ANSWERS.items():
        _C.answer_scripts(getattr(owner, name), answer)
    _C.name_devices_for_scripts(DeviceName, torch.Tensor.type)
    teach_configuration_libraries()
    when_imported("torch._dynamo", _answer_in_compiled_code)
