"""Connects torch.compile to Keel. Dynamo and the backend are imported only when it is used."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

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


def _trace_convolutions_in_their_format() -> None:
    @permanent.around(torch._C, "_conv_determine_backend_memory_format")
    def choose(original: Function, source: torch.Tensor, weight: torch.Tensor, backend: Any) -> Any:
        if source.device.type != "keel":
            return original(source, weight, backend)
        form = suggest_memory_format(source)
        return suggest_memory_format(weight) if form is torch.contiguous_format else form


def _log_once_while_tracing() -> None:
    """Transformers gives loggers a `warning_once`, at which Dynamo breaks the graph for good. In
    GPT-2 that is between the logits and their loss, which could then not be taken in chunks."""
    from torch._dynamo.variables import ConstantVariable, misc

    from torch_keel.compiler.graphs import device_types

    @permanent.around(misc.LoggingLoggerVariable, "call_method")
    def call(original: Function, self: Any, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        is_once = name in ("warning_once", "info_once") and not kwargs
        is_known = is_once and all(each.is_python_constant() for each in args)
        if not is_known or "keel" not in device_types(tx.output.root_tracer.graph):
            return original(self, tx, name, args, kwargs)
        getattr(self.value, name)(*(each.as_python_constant() for each in args))
        return ConstantVariable.create(None)


def _leave_no_files(partitioners: ModuleType) -> None:
    """Where it finds no cut, the partitioner dumps the graph into the working directory. Keel runs
    such a graph eagerly, so the program goes on and nobody looks for the dump."""

    @permanent.around(partitioners, "_get_unique_path")
    def choose(original: Function, *arguments: Any) -> Any:
        from torch_keel.compiler.partition import is_partitioning

        return os.devnull if is_partitioning.get() else original(*arguments)


def _connect(dynamo: ModuleType) -> None:
    from torch_keel._hooks.pytorch.dynamo_frames import leave_uncompiled

    dynamo.register_backend(keel)
    for question in (api.device_count, api.is_available, api.is_bf16_supported):
        dynamo.assume_constant_result(question)
    _take_graphs_from_inductor()
    _trace_convolutions_in_their_format()
    _log_once_while_tracing()
    leave_uncompiled(_is_ours)


def install() -> None:
    when_imported("torch._dynamo", _connect)
    when_imported("torch._functorch.partitioners", _leave_no_files)
