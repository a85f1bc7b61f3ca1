"""Connects torch.compile to Keel. Dynamo and the backend are imported only when it is used."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.imports import when_imported

# What torch.compile makes of backend="inductor", its default.
_Inductor = torch._TorchCompileInductorWrapper


def keel(
    module: Any, inputs: Sequence[Any], mode: str | None = None, options: Any = None, **rest: Any
) -> Callable[..., Any]:
    """The backend named "keel"."""
    from torch_keel.compiler.backend import compile_graph

    if mode or options:
        _Inductor(mode, options, None)  # refuses those that do not exist
    return compile_graph(module, inputs)


def _is_ours(backend: Any) -> bool:
    return isinstance(backend, _Inductor) or getattr(backend, "compiler_fn", backend) is keel


def _take_graphs_from_inductor() -> None:
    inductor: Callable[..., Any] = _Inductor.__call__

    @functools.wraps(inductor)
    def choose(self: Any, module: Any, inputs: Sequence[Any], **patches: Any) -> Any:
        from torch_keel.compiler.backend import is_for_keel

        if is_for_keel(module, inputs, vars(self).setdefault("_keel_frames", set())):
            return keel(module, inputs)
        return inductor(self, module, inputs, **patches)

    _Inductor.__call__ = choose  # type: ignore[method-assign,assignment]


def _connect(dynamo: ModuleType) -> None:
    from torch_keel.compiler.frames import leave_uncompiled

    dynamo.register_backend(keel)
    for question in (api.device_count, api.is_available, api.is_bf16_supported):
        dynamo.assume_constant_result(question)
    _take_graphs_from_inductor()
    leave_uncompiled(_is_ours)


def install() -> None:
    when_imported("torch._dynamo", _connect)
