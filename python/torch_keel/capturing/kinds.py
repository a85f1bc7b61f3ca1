"""How each kind of Python object is compared, and what can be read from it."""

import contextvars
import decimal
import enum
import functools
import io
import logging
import pathlib
import threading
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from operator import attrgetter, methodcaller
from typing import Any

import torch

from torch_keel.capturing.reads import is_library

PLAIN = (type(None), int, float, str, bytes, torch.dtype, torch.device, torch.memory_format)
COMPARABLE = (*PLAIN, complex, range, decimal.Decimal, pathlib.PurePath)
# Compared by identity.
OPAQUE = (
    enum.Enum,
    io.IOBase,
    torch._ops.OperatorBase,
    torch._ops.OpOverloadPacket,
)
# These read Python state from C.
SEALED = (
    torch.jit.ScriptModule,
    torch.jit.ScriptFunction,
    torch._C.ScriptMethod,
    attrgetter,
    methodcaller,
)
# Written in C, but with nothing in them except attributes.
_TRANSPARENT = (types.SimpleNamespace, threading.local)
PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    types.CellType: ("cell_contents",),
    slice: ("start", "stop", "step"),
}
# Containers that are compared through what a function makes of them.
VIEWS: tuple[tuple[Any, Callable[[Any], object]], ...] = (
    ((set, frozenset, deque, type({}.keys()), type({}.values()), type({}.items())), tuple),
    (types.MappingProxyType, dict),
    (weakref.ref, methodcaller("__call__")),
    (contextvars.ContextVar, methodcaller("get")),
)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def is_numpy(kind: type, *names: str) -> bool:
    """Whether it derives from one of those classes. NumPy need not be installed."""
    return any(b.__name__ in names and b.__module__.startswith("numpy") for b in kind.__mro__)


def contents(buffer: Any) -> tuple[object, ...]:
    if is_numpy(type(buffer), "ndarray", "generic"):
        return buffer.shape, buffer.strides, buffer.dtype, buffer.tobytes()
    return (memoryview(buffer).tobytes(),)


def log_level(logger: logging.Logger) -> int | None:
    """The lowest that it passes on."""
    return None if logger.disabled else max(logger.getEffectiveLevel(), logger.manager.disable + 1)


def flat_items(mapping: dict[object, object]) -> tuple[object, ...]:
    return (*mapping.keys(), *mapping.values())


def is_written_in_python(kind: type) -> bool:
    flags = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE)
    return flags == _HEAP_TYPE and type(kind).__name__ != "pybind11_type"


def is_bare(kind: type) -> bool:
    """Whether the user's code has added nothing to a kind that is compared whole."""
    return is_library(kind.__module__)


def has_dict(kind: type) -> bool:
    return kind.__dictoffset__ != 0


def is_buffer(value: Any) -> bool:
    """Whether it shows its bytes, as a `ctypes` object or an `array` does."""
    try:
        memoryview(value).release()
    except (TypeError, ValueError, BufferError):
        return False
    return True


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a strided view of its own storage, on Keel or the CPU."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return False
    is_wrapper = torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
    return (
        tensor.device.type in ("keel", "cpu") and torch._C._has_storage(tensor) and not is_wrapper
    )


def has_library_base(kind: type) -> bool:
    """Library code reads the attributes of its own kinds of object only."""
    if kind.__name__ in ("Namespace", "SimpleNamespace"):
        return False
    modules = {base.__module__ for base in kind.__mro__} - {"builtins", "abc", "typing"}
    return any(map(is_library, modules))


def is_transparent(kind: type) -> bool:
    """Whether an instance is wholly described by its attributes."""
    bases = kind.__mro__[:-1]
    return bool(bases) and all(b in _TRANSPARENT or is_written_in_python(b) for b in bases)


def slots(kind: type) -> Iterator[str]:
    for base in filter(is_written_in_python, kind.__mro__):
        members = vars(base).items()
        yield from (name for name, one in members if isinstance(one, types.MemberDescriptorType))


@functools.lru_cache(maxsize=1024)
def _fields_of(base: type) -> list[str]:
    getters = types.MemberDescriptorType | types.GetSetDescriptorType | property
    return [name for name, one in vars(base).items() if isinstance(one, getters) and name[0] != "_"]


def fields(kind: type) -> Iterator[str]:
    """The public attributes that its C code keeps."""
    for base in kind.__mro__:
        if not is_written_in_python(base):
            yield from _fields_of(base)
