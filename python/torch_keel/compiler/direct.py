"""Runs one of Dynamo's graphs as written: eager's own calls, without the modules around them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.fx import GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.utils.checkpoint import checkpoint

from torch_keel.compiler.graphs import calls_of, value_of


def _is_updated_state(argument: object) -> bool:
    """Whether it is an input that the graph changes in place, such as batch norm's counter."""
    value = value_of(argument)
    is_input = isinstance(argument, Node) and argument.op == "placeholder"
    if not is_input or not isinstance(value, torch.Tensor) or value.is_inference():
        return False
    return value._version > 0 and not value.requires_grad


def _checkpointing(
    body: GraphModule, options: dict[str, Any], is_state: list[bool]
) -> Callable[..., Any]:
    """Dynamo makes arguments of all that the body uses. But a checkpoint refuses arguments that
    change before the backward pass, so state reaches the body as it does eagerly, by reference."""
    # The body's parameters are among its arguments, so the reentrant form has nothing to add.
    options = options | {"use_reentrant": False}
    if "_checkpoint_context_fn" in body.meta:
        options["context_fn"] = body.meta["_checkpoint_context_fn"]
    forward = as_written(body)

    def merge(state: dict[int, Any], *saved: Any) -> Any:
        return forward(*(state.get(position, one) for position, one in enumerate(saved)))

    # A backward() inside a compiled function would otherwise have the recomputation compiled.
    run = torch.compiler.disable(merge)

    def checkpointed(*arguments: Any) -> Any:
        state = {position: one for position, one in enumerate(arguments) if is_state[position]}
        saved = (None if position in state else one for position, one in enumerate(arguments))
        return checkpoint(functools.partial(run, state), *saved, **options)

    return checkpointed


def as_written(module: GraphModule) -> Callable[..., Any]:
    # Dynamo only tags a checkpointed region, and leaves the recomputing to the backend.
    for node in calls_of(module, tag_activation_checkpoint):
        reference, *arguments = node.args
        body: Any = module.get_submodule(reference.target)  # type: ignore[union-attr,arg-type]
        node.target = _checkpointing(body, dict(node.kwargs), [*map(_is_updated_state, arguments)])
        node.args, node.kwargs = tuple(arguments), {}
    module.recompile()
    _LazyGraphModule.force_recompile(module)
    return module.forward
