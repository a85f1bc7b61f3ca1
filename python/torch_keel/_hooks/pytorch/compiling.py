"""Connects torch.compile to Keel. Dynamo and the backend are imported only when it is used."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, permanent
from torch_keel.compiler import keel

# What torch.compile makes of backend="inductor", its default.
_Inductor = torch._TorchCompileInductorWrapper


def _is_ours(backend: Any) -> bool:
    return isinstance(backend, _Inductor) or getattr(backend, "compiler_fn", backend) is keel


def _take_graphs_from_inductor() -> None:
    @permanent.around(_Inductor, "__call__")
    def choose(
        original: Function, self: Any, module: Any, inputs: Sequence[Any], **patches: Any
    ) -> Any:
        from torch_keel.compiler.backend import is_for_keel

        if is_for_keel(module, inputs, vars(self).setdefault("_keel_frames", set())):
            return keel(module, inputs, options=self.config)
        return original(self, module, inputs, **patches)


def _connect(dynamo: ModuleType) -> None:
    from torch_keel._hooks.pytorch.dynamo_frames import leave_uncompiled

    dynamo.register_backend(keel)
    for question in (api.device_count, api.is_available, api.is_bf16_supported):
        dynamo.assume_constant_result(question)
    _take_graphs_from_inductor()
    leave_uncompiled(_is_ours)


def install() -> None:
    when_imported("torch._dynamo", _connect)
