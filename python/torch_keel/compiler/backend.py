"""The backend: runs each of Dynamo's graphs in the cheapest way that does eager's work.

The tape fuses whatever is recorded, so there is nothing to gain from generating kernels here. What
is left to gain is memory, which attention.py, heads.py and partition.py save, and the host's time:
a graph that AOTAutograd has traced runs from C++ with no Python and no autograd between its
operators. Where that trace would do more than eager does, or something else, the graph runs as it
was written.
"""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo.exc import RestartAnalysis
from torch._functorch._aot_autograd import runtime_wrappers
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import is_concrete_int
from torch.utils._pytree import tree_leaves

from torch_keel._C import InterpreterPair
from torch_keel.capturing import capture
from torch_keel.compiler import direct, tracing
from torch_keel.compiler.assembly import assemble
from torch_keel.compiler.attention import fuse_attention
from torch_keel.compiler.backwards import Backwards
from torch_keel.compiler.graphs import Unsuitable, is_under_a_transform, results_of, value_of
from torch_keel.compiler.heads import chunk_heads

log = logging.getLogger("torch_keel.compiler")


def _device_types(module: GraphModule, inputs: Sequence[Any]) -> Iterator[str]:
    """A graph can make tensors on a device without being given any."""
    values = tree_leaves([*inputs, *map(value_of, module.graph.nodes)])
    return (value.device.type for value in values if isinstance(value, torch.Tensor))


@functools.cache
def _has_cpp_compiler() -> bool:
    from torch._inductor import cpp_builder, exc

    try:
        cpp_builder.get_cpp_compiler()
    except exc.InvalidCxxCompiler:
        return False
    return True


def is_for_keel(module: GraphModule, inputs: Sequence[Any], keel_frames: set[Any]) -> bool:
    """Whether to take this graph from Inductor. `keel_frames` belongs to one compiled callable.

    A graph break can cut a piece with only CPU tensors out of a Keel model, which must not make
    the model need a C++ compiler. But a frame that had Keel tensors and now has none has been
    called on the CPU.
    """
    types = set(_device_types(module, inputs))
    frame = getattr(torch._guards.CompileContext.current_compile_id(), "frame_id", None)
    if "keel" in types:
        keel_frames.add(frame)
        return True
    is_piece = bool(keel_frames) and frame not in keel_frames
    return types <= {"cpu"} and (is_piece or not _has_cpp_compiler())


def _interpreted(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
    trace = tracing.trace(module, inputs)
    run: Callable[..., Any]
    run = forward = assemble(trace.forward, visible=trace.visible)
    if trace.backward is not None:
        backwards = Backwards(trace.backward, len(trace.differentiable))
        run = InterpreterPair(forward, backwards.given, trace.visible, trace.differentiable)
    return lambda *arguments: run(*arguments)  # Dynamo expects a function


def _captured(module: GraphModule) -> Callable[..., Any]:
    captured = capture(direct.as_written(module))

    def run(*arguments: Any) -> Any:
        results = captured(*arguments)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s", captured.explain())
        return results

    return run


def _marking_dynamic_sizes(run: Callable[..., Any], module: GraphModule) -> Callable[..., Any]:
    """Tell the graph after a break which sizes vary, which saves compiling it twice."""
    varying = {}
    for position, value in enumerate(map(value_of, results_of(module))):
        if isinstance(value, torch.Tensor) and not value.is_nested:
            dims = {dim for dim, size in enumerate(value.shape) if not is_concrete_int(size)}
            if dims:
                varying[position] = dims
    if not varying:
        return run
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


def _is_inference(module: GraphModule) -> bool:
    values = tree_leaves(
        [value_of(node) for node in module.graph.nodes if node.op != "placeholder"]
    )
    return not any(isinstance(value, torch.Tensor) and value.grad_fn for value in values)


def compile_graph(
    module: GraphModule, inputs: Sequence[Any], reduces_overhead: bool
) -> Callable[..., Any]:
    # This only labels Dynamo's own time for the profiler, and costs a small graph a tenth of its.
    torch._dynamo.config.record_runtime_overhead = False
    # Otherwise a hook that is added to a module after compiling never runs.
    torch._dynamo.config.skip_nnmodule_hook_guards = False
    name = torch._guards.CompileContext.current_compile_id()
    if not is_under_a_transform():
        fuse_attention(module)
        chunk_heads(module)
    if reduces_overhead and _is_inference(module):
        log.info("graph %s is captured", name)
        return _marking_dynamic_sizes(_captured(module), module)
    try:
        run = _interpreted(module, inputs)
        log.info("graph %s runs from its trace", name)
    except RestartAnalysis:
        raise
    except Unsuitable as reason:
        log.info("graph %s runs as written, since %s", name, reason)
        run = direct.as_written(module)
    except Exception:
        # If the fault is the function's own, running it raises eager's error.
        log.info("graph %s runs as written, since it cannot be traced", name, exc_info=True)
        run = direct.as_written(module)
    return _marking_dynamic_sizes(run, module)
