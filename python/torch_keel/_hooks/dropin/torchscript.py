"""`x.to("cuda")` in TorchScript, the one form there that would start CUDA's driver."""

from typing import Any

import torch
from torch.jit import _recursive

from torch_keel._hooks.patches import Function, drop_in


def _moves(graph: Any) -> list[Any]:
    return [n for n in graph.findAllNodes("aten::to") if "to.prim_Device(" in n.schema()]


def _move_through_dispatcher(function: Any) -> None:
    """The other overload means the same on any device, so a saved model is as portable."""
    if not _moves(function.inlined_graph):
        return
    graph = function.graph
    torch._C._jit_pass_inline(graph)  # what it calls cannot be reached from Python
    for node in _moves(graph):
        tensor, device, dtype, non_blocking, copy = node.inputs()
        with graph.insert_point_guard(node):
            none = graph.insertConstant(None)
            inputs = [tensor, dtype, none, device, none, non_blocking, copy, none]
            move = graph.insertNode(graph.create("aten::to", inputs))
        move.output().copyMetadata(node.output())
        node.replaceAllUsesWith(move)
        node.destroy()


def _made_module(original: Function, *args: Any, **kwargs: Any) -> Any:
    module = original(*args, **kwargs)
    for name in module._c._method_names():
        _move_through_dispatcher(module._c._get_method(name))
    return module


def install() -> None:
    @drop_in.around(torch._C, "_jit_script_compile")
    def made_function(original: Function, *args: Any, **kwargs: Any) -> Any:
        function = original(*args, **kwargs)
        _move_through_dispatcher(function)
        return function

    for maker in ("create_script_module_impl", "wrap_cpp_module"):  # by compiling, and by loading
        drop_in.around(_recursive, maker)(_made_module)
