"""Traces a graph with AOTAutograd, and checks that the trace does eager's work and no more."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._functorch import config
from torch._functorch._aot_autograd.schemas import OutputType, ViewAndMutationMeta
from torch._functorch.aot_autograd import aot_module_simplified
from torch._guards import TracingContext
from torch._ops import HigherOrderOperator
from torch._prims_common import is_contiguous_or_false, suggest_memory_format
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node

from torch_keel.compiler import composites
from torch_keel.compiler.graphs import (
    Unsuitable,
    inputs_of,
    is_under_a_transform,
    name_of,
    results_of,
)
from torch_keel.compiler.partition import partition

aten = torch.ops.aten

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter, FakeTensor)

_RANDOM = re.compile("rand|dropout|bernoulli|normal_|normal$|uniform|multinomial|gumbel|poisson")

# What these mean in a forward trace.
_DETOURS = {
    **dict.fromkeys(
        (
            aten.slice_scatter,
            aten.select_scatter,
            aten.diagonal_scatter,
            aten.index_put,
            aten.index_copy,
            aten.index_add,
            aten.scatter,
            aten.scatter_add,
        ),
        "its trace would copy a whole tensor to write a part",
    ),
    aten._safe_softmax: "its trace would spell attention out",
    aten._unsafe_index: "its trace would resample by indexing",
}


@dataclass
class Trace:
    """The forward graph returns the `visible` results, then tensors and then numbers that it saves.
    The backward graph takes those numbers, those tensors and the results' gradients."""

    forward: GraphModule
    backward: GraphModule | None
    visible: int
    differentiable: list[int]


def _check_source(module: GraphModule, inputs: Sequence[Any]) -> None:
    """What shows before tracing, which takes longer than everything else."""
    if torch._dynamo.config.compiled_autograd:
        raise Unsuitable("compiled autograd is on")
    if is_under_a_transform():
        raise Unsuitable("it is called under a transform")
    if any(isinstance(x, torch.Tensor) and type(x) not in _PLAIN_TENSORS for x in inputs):
        raise Unsuitable("it takes a tensor subclass")
    if [*module.parameters(), *module.buffers()] or TracingContext.try_get() is None:
        raise Unsuitable("its tensors are not all arguments")
    if torch.is_autocast_enabled("keel") and not torch.is_grad_enabled():
        raise Unsuitable("autocast keeps its casts of the weights from call to call")
    used = {module.graph.output_node()}
    for node in reversed(module.graph.nodes):
        name = name_of(node)
        if node in used:
            used.update(node.all_input_nodes)
        elif _RANDOM.search(name):
            raise Unsuitable("its trace would skip random numbers that it draws and does not use")
        if isinstance(node.target, HigherOrderOperator) and name != "autograd_function_apply":
            raise Unsuitable(f"it uses {name}")
        if name.startswith(("_foreach_", "_fused_")) and name.endswith("_"):
            raise Unsuitable("it updates lists of tensors in place")


def _check_signature(facts: ViewAndMutationMeta, forward: GraphModule, arity: int) -> None:
    """Each of these needs a step of AOTAutograd's own at every call."""
    fresh = (OutputType.non_alias, OutputType.unsafe_view_alias)
    if facts.num_intermediate_bases or any(o.output_type not in fresh for o in facts.output_info):
        raise Unsuitable("it returns views")
    changes_weight = any(each.mutates_data and each.requires_grad for each in facts.input_info)
    if changes_weight or facts.num_mutated_inp_runtime_indices or len(inputs_of(forward)) != arity:
        raise Unsuitable("it updates its arguments in place")
    if facts.tokens or facts.grad_enabled_mutation is not None:
        raise Unsuitable("it has side effects")
    if facts.num_tensors_saved_with_no_vc_check:
        raise Unsuitable("a custom function keeps tensors on its context")


def _is_channels_last(node: Any) -> bool:
    value = node.meta["val"]
    return not is_contiguous_or_false(value) and (
        suggest_memory_format(value) != torch.contiguous_format
    )


def _check_operator(node: Node, *, forward: bool) -> None:
    family = getattr(node.target, "overloadpacket", None)
    if family is None:
        return
    if forward and family in _DETOURS:
        raise Unsuitable(_DETOURS[family])
    # A kernel is free to lay its result out otherwise than PyTorch's shape function says.
    if family.__name__.startswith("as_strided"):
        raise Unsuitable("it depends on strides")
    if family is aten.convolution and any(map(_is_channels_last, node.args[:2])):
        raise Unsuitable("its trace would lose the channels-last layout")
    if node.target._schema.is_mutable:  # type: ignore[union-attr]
        written = node.all_input_nodes[0].meta["val"]
        # One more copy of a counter, such as batch norm's, costs nothing once fused.
        if not forward or written.dim() > 0:
            raise Unsuitable("it updates its arguments in place")


def _check_casts(facts: ViewAndMutationMeta, forward: GraphModule) -> None:
    for node, about in zip(inputs_of(forward), facts.input_info, strict=True):
        casts = sum(user.target is aten._to_copy.default for user in node.users)
        if casts > 1 and about.requires_grad:
            raise Unsuitable("its trace would cast a weight again, which autocast does not")


def _check_gradients(trace: Trace) -> None:
    if trace.backward is None:
        if trace.differentiable:
            raise Unsuitable("it makes a tensor that requires a gradient")
        return
    saved = len(results_of(trace.forward)) - trace.visible
    if len(inputs_of(trace.backward)) != saved + len(trace.differentiable):
        raise Unsuitable("its backward pass does not take one gradient for each result")


def _run_aot(module: GraphModule, inputs: Sequence[Any]) -> tuple[Any, Any, ViewAndMutationMeta]:
    """Take AOTAutograd's graphs, and leave its wrappers, which cost more than a small model."""
    taken: dict[str, Any] = {}

    def split(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        forward, taken["backward"] = partition(*arguments, **options)
        return forward, taken["backward"]

    def take(gm: GraphModule, example_inputs: Any) -> Callable[..., Any]:
        taken.setdefault("forward", gm)
        taken.setdefault("facts", TracingContext.get().fw_metadata)

        def unused(arguments: list[Any]) -> None:
            raise AssertionError("AOTAutograd's wrappers never run")

        unused._boxed_call = True  # type: ignore[attr-defined]
        return unused

    # Eager's backward pass runs outside autocast.
    with config.patch(backward_pass_autocast="off"), composites.fused_cross_entropy():
        aot_module_simplified(
            module,
            inputs,
            fw_compiler=take,
            bw_compiler=take,
            inference_compiler=take,
            partition_fn=split,
            decompositions=dict(composites.STAND_INS),
            keep_inference_input_mutations=True,
        )
    return taken["forward"], taken.get("backward"), taken["facts"]


def trace(module: GraphModule, inputs: Sequence[Any]) -> Trace:
    """Raises Unsuitable."""
    _check_source(module, inputs)
    forward, backward, facts = _run_aot(module, inputs)
    _check_signature(facts, forward, len(inputs))
    differentiable = [i for i, result in enumerate(facts.output_info) if result.requires_grad]
    traced = Trace(forward, backward, len(facts.output_info), differentiable)
    _check_gradients(traced)
    _check_casts(facts, forward)
    composites.update_statistics_in_place(forward)
    for graph in filter(None, (forward, backward)):
        for node in graph.graph.nodes:
            _check_operator(node, forward=graph is forward)
    return traced
