"""The steps of a trace that are Python's: arithmetic on sizes, and higher-order operators."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_leaves

from torch_keel._C import Slot, default_generator
from torch_keel.api.devices import index_of


def slots_in(value: Any) -> list[Slot]:
    slots: list[Slot] = []
    map_aggregate(value, lambda leaf: slots.append(leaf) if isinstance(leaf, Slot) else None)
    return slots


def taking_slots(function: Callable[..., Any], arguments: Any, options: Any) -> Callable[..., Any]:
    """The call, as a function of the values of the slots in its arguments."""
    function = _REPLACEMENTS.get(function, function)
    if not options and all(isinstance(one, Slot) for one in arguments):
        return function

    def call(*values: Any) -> Any:
        rest = iter(values)
        given, named = map_aggregate(
            (arguments, options), lambda leaf: next(rest) if isinstance(leaf, Slot) else leaf
        )
        return function(*given, **named)

    return call


def _generator_for(arguments: Any, options: dict[str, Any]) -> torch.Generator:
    devices = (one.device for one in tree_leaves(arguments) if isinstance(one, Tensor))
    device = torch.device(options.get("device") or next(devices, "cpu"))
    return default_generator(index_of(device)) if device.type == "keel" else torch.default_generator


def _draw_first(draw: Callable[..., Any], /, *arguments: Any, **options: Any) -> tuple[Tensor, Any]:
    return _generator_for(arguments, options).get_state(), draw(*arguments, **options)


def _draw_again(state: Tensor, draw: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    generator = _generator_for(arguments, options)
    now = generator.get_state()
    generator.set_state(state)
    try:
        return draw(*arguments, **options)
    finally:
        generator.set_state(now)


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    # A checkpointed region draws twice. PyTorch's own steps know only its own devices.
    run_and_save_rng_state: _draw_first,
    run_with_rng_state: _draw_again,
    torch.sym_sum: lambda *terms: sum(tree_leaves(terms)),  # the size of a concatenation
}
