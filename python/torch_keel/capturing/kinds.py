"""How each kind of Python object is compared, and what can be read from it."""

import _multiprocessing  # type: ignore[import-not-found]
import contextvars
import functools
import gc
import re
import sys
import threading
import types
import typing
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any

import torch

from torch_keel._user_code import is_frameworks

PLAIN = (type(None), int, float, str, bytes, torch.dtype, torch.device, torch.memory_format)
COMPARABLE = (*PLAIN, complex, range)
_EXACTLY_COMPARABLE = {*COMPARABLE, bool}
OPERATORS = (torch._ops.OperatorBase, torch._ops.OpOverloadPacket)
FIELD_GETTERS = (types.MemberDescriptorType, types.GetSetDescriptorType)
LOCK = type(threading.Lock())
NATIVE_FUNCTIONS = (
    types.BuiltinFunctionType,
    types.MethodWrapperType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
# Written in C, but with nothing in them except attributes.
_TRANSPARENT = (object, types.SimpleNamespace, threading.local, typing.Generic)
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
# Objects that are compared through what a function makes of them.
VIEWS: tuple[tuple[Any, Callable[[Any], object]], ...] = (
    ((set, frozenset, deque, type({}.keys()), type({}.values()), type({}.items())), tuple),
    # Only the collector can list what these hold.
    ((types.MappingProxyType, type(functools.cache(len))), gc.get_referents),
    (weakref.ref, methodcaller("__call__")),
    (contextvars.ContextVar, methodcaller("get")),
    (LOCK, methodcaller("locked")),
    (type(threading.RLock()), methodcaller("_is_owned")),
    (_multiprocessing.SemLock, lambda lock: (lock._is_zero(), lock._count())),
)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
# The struct formats that hold an address, once the names of fields are taken out.
_POINTER = re.compile(r"[&PzZOX]")


def is_numpy(kind: type, *names: str) -> bool:
    """Whether it derives from one of those classes. NumPy need not be installed."""
    return any(b.__name__ in names and b.__module__.startswith("numpy") for b in kind.__mro__)


def is_comparable(value: object) -> bool:
    """Whether equality says all about it."""
    if type(value) is tuple:
        return all(map(is_comparable, value))
    return type(value) in _EXACTLY_COMPARABLE


def contents(buffer: Any) -> tuple[object, ...]:
    if is_numpy(type(buffer), "ndarray", "generic"):
        return buffer.shape, buffer.strides, buffer.dtype, buffer.tobytes()
    view = memoryview(buffer)
    return view.shape, view.format, view.tobytes()


def flat_items(mapping: dict[object, object]) -> tuple[object, ...]:
    base: Any = OrderedDict if isinstance(mapping, OrderedDict) else dict
    return (*base.keys(mapping), *base.values(mapping))


@functools.lru_cache(maxsize=1024)
def is_written_in_python(kind: type) -> bool:
    if kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
        return False
    # C can make a mutable class too.
    return not any(
        type(one).__name__ == "instancemethod"
        or (isinstance(one, NATIVE_FUNCTIONS) and getattr(one, "__objclass__", None) is kind)
        or (type(one) is types.BuiltinFunctionType and one.__self__ is kind)
        for one in vars(kind).values()
    )


@functools.lru_cache(maxsize=4096)
def is_frameworks_module(name: object) -> bool:
    package = str(name).partition(".")[0]
    file = vars(sys.modules[package]).get("__file__") if sys.modules.get(package) else None
    return is_frameworks(file) if file else package in sys.builtin_module_names


def members_of(kind: type) -> dict[str, Any]:
    """The dict behind `vars(kind)`, which is quicker to check."""
    members: dict[str, Any] = gc.get_referents(vars(kind))[0]
    return members


def is_buffer_of_numbers(value: Any) -> bool:
    """Whether it shows all of its bytes, as an `array` or a `ctypes` number does."""
    try:
        with memoryview(value) as view:
            layout = re.sub(":.*?:", "", view.format)
    except (TypeError, ValueError, BufferError):
        return False
    hides_fields = layout == "B" and hasattr(type(value), "_fields_")
    return not hides_fields and not _POINTER.search(layout)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a strided view of its own storage, on Keel or the CPU."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return False
    is_wrapper = torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    return (
        tensor.device.type in ("keel", "cpu") and torch._C._has_storage(tensor) and not is_wrapper
    )


def native_bases(kind: type) -> list[type]:
    """Those whose instances hold more than attributes."""
    return [b for b in kind.__mro__ if b not in _TRANSPARENT and not is_written_in_python(b)]


def slots(kind: type) -> Iterator[tuple[str, Any]]:
    for base in filter(is_written_in_python, kind.__mro__):
        members = vars(base).items()
        yield from (item for item in members if type(item[1]) is types.MemberDescriptorType)


def fields(kind: type) -> Iterator[str]:
    """The public attributes that its C code keeps."""
    for base in native_bases(kind):
        members = vars(base).items()
        yield from (name for name, one in members if type(one) in FIELD_GETTERS and name[0] != "_")


def is_data(value: object) -> bool:
    """As against code, and objects that hold only attributes."""
    return not callable(value) and bool({*native_bases(type(value))} - {types.ModuleType})
