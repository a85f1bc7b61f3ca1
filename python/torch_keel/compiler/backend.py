"""The backend: rewrites each of Dynamo's graphs, and has it traced for the interpreter.

The tape fuses whatever is recorded, so there is nothing to gain from generating kernels here. What
is left to gain needs the whole graph: less memory and fewer passes over it, and a host that calls
no operator twice.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.exc import RestartAnalysis
from torch._subclasses import FakeTensor
from torch.fx import GraphModule
from torch.multiprocessing.reductions import StorageWeakRef

from torch_keel.compiler.attention import fuse_attention
from torch_keel.compiler.graphs import device_types, value_of
from torch_keel.compiler.heads import chunk_heads
from torch_keel.compiler.multihead import straighten_multihead
from torch_keel.compiler.products import merge_products
from torch_keel.compiler.rotary import fuse_rotary
from torch_keel.compiler.scales import scale_weights
from torch_keel.compiler.tracing import trace

log = logging.getLogger("torch_keel.compiler")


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
    types = device_types(module.graph, inputs)
    frame = getattr(torch._guards.CompileContext.current_compile_id(), "frame_id", None)
    if "keel" in types:
        keel_frames.add(frame)
        return True
    is_piece = bool(keel_frames) and frame not in keel_frames
    return types <= {"cpu"} and (is_piece or not _has_cpp_compiler())


def _writes_through_overlaps(module: GraphModule) -> bool:
    """To arguments that share memory, or to windows from unfold(). AOTAutograd gets both wrong."""
    written = set()
    for node in module.graph.nodes:
        value = value_of(node)
        is_plain = isinstance(value, FakeTensor) and value.layout is torch.strided
        is_suspect = node.op == "placeholder" or node.target == "unfold"
        if is_suspect and is_plain and not value.is_inference() and value._version > 0:
            storage = StorageWeakRef(value.untyped_storage())
            if node.op != "placeholder" or storage in written:
                return True
            written.add(storage)
    return False


def _obstacle(module: GraphModule) -> str | None:
    in_forward_mode = torch.autograd.forward_ad._current_level >= 0
    if in_forward_mode or torch._C._are_functorch_transforms_active():
        return "it is called under a transform"
    return "it writes through views that overlap" if _writes_through_overlaps(module) else None


def _rewrite(module: GraphModule) -> None:
    """Also the bodies of checkpoints and the like."""
    for each in module.modules():
        if isinstance(each, GraphModule):
            fuse_attention(each)
            straighten_multihead(each)
            chunk_heads(each)
            merge_products(each)
            fuse_rotary(each)
            scale_weights(each)
            each.recompile()


def compile_graph(
    module: GraphModule, inputs: Sequence[Any], reduces_overhead: bool
) -> Callable[..., Any]:
    # This only labels Dynamo's own time for the profiler, and costs a small graph a tenth of its.
    torch._dynamo.config.record_runtime_overhead = False
    # Otherwise a hook that is added to a module after compiling never runs.
    torch._dynamo.config.skip_nnmodule_hook_guards = False
    name = torch._guards.CompileContext.current_compile_id()
    if reason := _obstacle(module):
        log.info("graph %s runs eagerly, since %s", name, reason)
        return module.forward
    _rewrite(module)
    try:
        run = trace(module, inputs, trusts_custom=reduces_overhead)
    except RestartAnalysis:
        raise
    except Exception:
        # If the fault is the function's own, running it raises eager's error.
        log.warning("graph %s runs eagerly, since it cannot be traced", name)
        log.info("tracing it failed", exc_info=True)
        return module.forward
    log.info("graph %s runs from its trace", name)
    return run
