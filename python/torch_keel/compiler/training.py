"""Joins a trace's forward and backward programs into one node of autograd's graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import set_code_exec_strategy

from torch_keel.compiler.frames import SKIP_WITH_CALLEES
from torch_keel.compiler.graphs import SYMBOLS, results_of, value_of
from torch_keel.compiler.programs import assemble
from torch_keel.compiler.tracing import Trace


class _Once(torch.autograd.Function):
    """Marks gradients that were asked for with create_graph=True."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, gradients: tuple[Any, ...]) -> Any:
        return tuple(None if each is None else each.detach() for each in gradients)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        raise RuntimeError(
            "torch.compile does not support double backward. Leave this function uncompiled: Keel "
            "fuses it all the same."
        )


def differentiable(trace: Trace) -> Callable[..., Any]:
    assert trace.backward is not None
    forward = assemble(trace.forward, visible=trace.visible)
    backward = assemble(trace.backward, backward=True)
    values = [value_of(node) for node in results_of(trace.forward)]
    visible, (wanted,) = trace.visible, trace.differentiable
    constant = [i for i in range(visible) if i != wanted and isinstance(values[i], Tensor)]
    first_number = len(values) - sum(isinstance(v, (*SYMBOLS, int)) for v in values[visible:])

    class CompiledFunction(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            results = forward([*arguments])
            ctx.save_for_backward(*results[visible:first_number])
            ctx.numbers = results[first_number:]
            if constant:
                ctx.mark_non_differentiable(*(results[i] for i in constant))
                ctx._materialize_non_diff_grads = False
            return results[:visible]

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> Any:
            arguments = [*ctx.numbers, *ctx.saved_tensors, gradients[wanted]]
            # The program empties the list too, and so can free each tensor after its last use.
            ctx.maybe_clear_saved_tensors()
            results = backward(arguments)
            if torch.is_grad_enabled():
                return _Once.apply(torch.empty(0, requires_grad=True), results)  # type: ignore[no-untyped-call]
            return results

    # A backward() inside a compiled function would otherwise have this compiled too.
    set_code_exec_strategy(CompiledFunction.backward.__code__, SKIP_WITH_CALLEES)
    # Function.apply() only adds what torch.func's transforms need, and those never come here.
    apply: Callable[..., Any] = super(torch.autograd.Function, CompiledFunction).apply
    return apply
