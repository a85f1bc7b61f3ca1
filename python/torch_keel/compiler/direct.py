"""Runs one of Dynamo's graphs as written: eager's own calls, without the modules around them."""

from collections.abc import Callable
from typing import Any

import torch
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.fx import GraphModule
from torch.utils.checkpoint import checkpoint

from torch_keel.compiler.graphs import calls_of


def _checkpointing(body: GraphModule, options: dict[str, Any]) -> Callable[..., Any]:
    # The body's parameters are among its arguments, so the reentrant form has nothing to add.
    options = options | {"use_reentrant": False}
    if "_checkpoint_context_fn" in body.meta:
        options["context_fn"] = body.meta["_checkpoint_context_fn"]
    # A backward() inside a compiled function would otherwise have the recomputation compiled.
    run = torch.compiler.disable(as_written(body))

    def checkpointed(*arguments: Any) -> Any:
        return checkpoint(run, *arguments, **options)

    return checkpointed


def as_written(module: GraphModule) -> Callable[..., Any]:
    # Dynamo only tags a checkpointed region, and leaves the recomputing to the backend.
    for node in calls_of(module, tag_activation_checkpoint):
        body, *arguments = node.args
        node.target = _checkpointing(module.get_submodule(body.target), dict(node.kwargs))  # type: ignore[union-attr,arg-type]
        node.args, node.kwargs = tuple(arguments), {}
    module.recompile()
    return module.forward
