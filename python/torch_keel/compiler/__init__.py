"""The backend for torch.compile. Its modules import Dynamo, and so wait until it is used."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def keel(
    module: Any, inputs: Sequence[Any], mode: str | None = None, options: Any = None, **rest: Any
) -> Callable[..., Any]:
    """The backend named "keel"."""
    from torch_keel.compiler.backend import compile_graph

    # This also refuses the modes and options that do not exist.
    settings = (
        torch._TorchCompileInductorWrapper(mode, options, None).config if mode or options else {}
    )
    return compile_graph(module, inputs, bool(settings.get("triton.cudagraphs")))
