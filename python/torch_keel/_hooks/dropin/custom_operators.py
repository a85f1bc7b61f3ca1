"""A Python kernel that a script registers for CUDA or MPS serves Keel too.

A library's does not, since it is there to launch CUDA's own code.
"""

import inspect
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from torch_keel._hooks.dropin.names import ALIASES
from torch_keel._hooks.patches import Function, drop_in
from torch_keel._user_code import is_users


def _is_a_scripts(kernel: Function) -> bool:
    code = getattr(inspect.unwrap(kernel), "__code__", None)
    return code is not None and is_users(code.co_filename)


def install() -> None:
    @drop_in.around(CustomOpDef, "register_kernel")
    def register_kernel(original: Function, self: Any, types: Any, fn: Any = None, /) -> Any:
        named = [types] if types is None or isinstance(types, str) else list(types)

        def register(kernel: Function) -> Any:
            also = "keel" not in named and set(named) & set(ALIASES) and _is_a_scripts(kernel)
            return original(self, [*named, "keel"] if also else types, kernel)

        return register if fn is None else register(fn)

    @drop_in.around(torch.library.Library, "impl")
    def impl(
        original: Function, self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any
    ) -> None:
        original(self, op_name, fn, dispatch_key, **options)
        if (dispatch_key or self.dispatch_key).lower() in ALIASES and _is_a_scripts(fn):
            name = op_name if isinstance(op_name, str) else op_name.name()
            name = name if "::" in name else f"{self.ns}::{name}"
            if not torch._C._dispatch_has_kernel_for_dispatch_key(name, "PrivateUse1"):
                original(self, op_name, fn, "PrivateUse1", **options)
