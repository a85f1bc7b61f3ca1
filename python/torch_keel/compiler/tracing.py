"""Traces one of Dynamo's graphs with AOTAutograd, and hands its graphs to the interpreter."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config
from torch._functorch._aot_autograd import runtime_wrappers
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch._guards import TracingContext
from torch._subclasses import FakeTensor
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from torch_keel._C import Interpreter, InterpreterPair
from torch_keel.compiler import composites, layouts
from torch_keel.compiler.assembly import assemble
from torch_keel.compiler.backwards import Backwards
from torch_keel.compiler.copies import drop_copies
from torch_keel.compiler.graphs import SYMBOLS, inputs_of, results_of, value_of
from torch_keel.compiler.masks import find_causal_masks
from torch_keel.compiler.norms import fuse_norms
from torch_keel.compiler.partition import partition

_PLAIN = (torch.Tensor, torch.nn.Parameter, FakeTensor, *SYMBOLS, int, float, bool, type(None))


def _rewrite(module: GraphModule, visible: int | None) -> None:
    layouts.mark_exposed(module, visible)
    drop_copies(module)
    find_causal_masks(module)
    layouts.keep_channels_last(module)


def _boxed(interpreter: Interpreter) -> Callable[..., Any]:
    def run(arguments: list[Any]) -> list[Any]:
        return list(interpreter.consume(arguments))

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


class _Compilers:
    """AOTAutograd calls these, and they keep what they are given."""

    forward: GraphModule
    interpreter: Interpreter

    def __init__(self, trusts_custom: bool) -> None:
        self.trusts_custom = trusts_custom
        self.backward: GraphModule | None = None
        self.facts: ViewAndMutationMeta | None = None

    def split(self, joint: GraphModule, *rest: Any, **options: Any) -> tuple[Any, Any]:
        _rewrite(joint, options["num_fwd_outputs"])
        forward, self.backward = partition(joint, *rest, **options)
        return forward, self.backward

    def of_inference(self, module: GraphModule, inputs: Any) -> Callable[..., Any]:
        fuse_norms(module)
        _rewrite(module, None)
        return self.of_forward(module, inputs)

    def of_forward(self, module: GraphModule, inputs: Any) -> Callable[..., Any]:
        composites.update_statistics_in_place(module)
        self.forward = module
        self.interpreter = assemble(module, trusts_custom=self.trusts_custom)
        self.facts = getattr(TracingContext.try_get(), "fw_metadata", None)
        if self.facts is not None:
            self.facts.bw_donated_idxs = []  # no saved tensor is ever overwritten
        return _boxed(self.interpreter)

    def of_backward(self, module: GraphModule, inputs: Any) -> Callable[..., Any]:
        return _boxed(assemble(module, backward=True, trusts_custom=self.trusts_custom))

    def unwrapped(self, arity: int) -> Callable[..., Any] | None:
        """The graphs without AOTAutograd's wrappers, which cost more than a small model does.
        None if those have work to do, such as making views or updating inputs."""
        facts, fresh = self.facts, (OutputType.non_alias, OutputType.unsafe_view_alias)
        if (
            facts is None
            or torch._dynamo.config.compiled_autograd
            or len(inputs_of(self.forward)) != arity
            or any(result.output_type not in fresh for result in facts.output_info)
            or facts.num_intermediate_bases
            or facts.num_mutated_inp_runtime_indices
            or facts.tokens
            or facts.grad_enabled_mutation is not None
            or facts.num_tensors_saved_with_no_vc_check
        ):
            return None
        differentiable = [i for i, result in enumerate(facts.output_info) if result.requires_grad]
        if self.backward is None:
            return None if differentiable else self.interpreter
        visible, taken = len(facts.output_info), inputs_of(self.backward)
        saved = len(results_of(self.forward)) - visible
        if len(taken) != saved + len(differentiable) or not _are_plain(taken):
            return None
        backwards = Backwards(self.backward, len(differentiable), self.trusts_custom)
        return InterpreterPair(self.interpreter, backwards.given, visible, differentiable)


def _are_plain(nodes: Sequence[Any]) -> bool:
    return all(type(value_of(node)) in _PLAIN for node in nodes)


def _marking_dynamic_sizes(run: Callable[..., Any], module: GraphModule) -> Callable[..., Any]:
    """Tell the graph after a break which sizes vary, which saves compiling it twice."""
    varying = {}
    for position, value in enumerate(map(value_of, results_of(module))):
        if isinstance(value, torch.Tensor):
            dims = {dim for dim, size in enumerate(value.shape) if not is_concrete_int(size)}
            if dims:
                varying[position] = dims
    helpers = vars(runtime_wrappers)
    mark = (
        helpers.get("maybe_mark_dynamic_helper")
        or helpers["mark_dynamo_propagated_dynamic_indices"]
    )

    def marking(*arguments: Any) -> Any:
        results = run(*arguments)
        for position, dims in varying.items():
            mark(results[position], dims)
        return results

    return marking


def trace(module: GraphModule, inputs: Sequence[Any], trusts_custom: bool) -> Callable[..., Any]:
    """With `trusts_custom`, a graph is replayed even if it has custom operators."""
    compilers = _Compilers(trusts_custom)
    is_plain = _are_plain([*inputs, *results_of(module)])
    backend = aot_autograd(
        fw_compiler=compilers.of_forward,
        bw_compiler=compilers.of_backward,
        inference_compiler=compilers.of_inference,
        partition_fn=compilers.split,
        decompositions=dict(composites.STAND_INS),
        keep_inference_input_mutations=True,
    )
    # Eager's backward pass runs outside autocast.
    with config.patch(backward_pass_autocast="off"), composites.keels_kernels():
        wrapped: Callable[..., Any] = backend(module, inputs)
    run = compilers.unwrapped(len(inputs)) if is_plain else None
    return wrapped if run is None else _marking_dynamic_sizes(run, module)
