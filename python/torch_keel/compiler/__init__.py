"""The backend for torch.compile. Its modules import Dynamo, and so wait until it is used."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def keel(
    module: Any, inputs: Sequence[Any], mode: str | None = None, options: Any = None, **rest: Any
) -> Callable[..., Any]:
    """The backend named "keel"."""
    from torch_keel.compiler.backend import compile_graph

    if mode or options:
        torch._TorchCompileInductorWrapper(mode, options, None)  # refuses those that do not exist
    return compile_graph(module, inputs)
