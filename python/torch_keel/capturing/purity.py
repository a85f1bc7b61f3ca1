"""Proves from its bytecode that a schedule's function only computes with numbers.

A trace shows one path through a function, and this must hold on all of them.
"""

import builtins
import dis
import functools
import math
import re
import types
from typing import Any

from torch_keel import _C
from torch_keel.capturing.kinds import is_comparable

_BUILTINS = {id(one) for one in (abs, bool, divmod, float, int, len, max, min, pow, round, sum)}
# On numbers and on a function's own variables, these reach nothing else.
_LOCAL = re.compile(
    r"(LOAD|STORE)_FAST\w*|LOAD_(CONST|SMALL_INT)|RETURN_\w+|(BINARY|INPLACE|UNARY)_\w+"
    r"|(COMPARE|IS|CONTAINS)_OP|TO_BOOL|(POP_)?JUMP\w*|NOT_TAKEN|(PRE)?CALL(_FUNCTION|_METHOD)?"
    r"|CALL_(FUNCTION_)?KW|KW_NAMES|PUSH_NULL|POP_TOP|COPY\w*|SWAP|DUP_TOP|ROT_\w+|NOP|RESUME"
    r"|BUILD_TUPLE|UNPACK_SEQUENCE|EXTENDED_ARG|LOAD_ASSERTION_ERROR|RAISE_VARARGS"
)
_DEEPEST = 8  # which also ends a recursion
_UNKNOWN = object()


@functools.lru_cache(maxsize=256)
def _outer_names(code: types.CodeType) -> list[list[str]] | None:
    """Each global or cell that it loads, with the attributes that follow. None if it may write."""
    chains: list[list[str]] = []
    is_in_chain = False
    for one in dis.get_instructions(code):
        if one.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            chains.append([one.argval])
            is_in_chain = True
        elif one.opname in ("LOAD_ATTR", "LOAD_METHOD") and is_in_chain and not one.is_jump_target:
            chains[-1].append(one.argval)
        elif _LOCAL.fullmatch(one.opname):
            is_in_chain = False
        else:
            return None
    return chains


def _plain_attribute(owner: object, name: str) -> object:
    """One that is read without running any code."""
    kind = type(owner)
    if isinstance(kind.__getattribute__, types.FunctionType) or not kind.__dictoffset__:
        return _UNKNOWN
    inherited = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    return _C.own_dict(owner).get(name, _UNKNOWN) if is_comparable(inherited) else _UNKNOWN


def _variable(function: types.FunctionType, name: str) -> object:
    free = function.__code__.co_freevars
    if name not in free or function.__closure__ is None:
        return function.__globals__.get(name, vars(builtins).get(name, _UNKNOWN))
    try:
        return function.__closure__[free.index(name)].cell_contents
    except ValueError:  # it has no value yet
        return _UNKNOWN


def is_pure(value: Any, depth: int = 0) -> bool:
    """Whether it is a constant, or a function that changes nothing when it is given constants."""
    if is_comparable(value) or id(value) in _BUILTINS:
        return True
    if type(value) is types.BuiltinFunctionType:
        return value.__self__ is math
    if type(value) is functools.partial:
        parts = [value.func, *value.args, *value.keywords.values()]
    elif type(value) is types.FunctionType and (chains := _outer_names(value.__code__)) is not None:
        parts = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        for name, *attributes in chains:
            parts.append(functools.reduce(_plain_attribute, attributes, _variable(value, name)))
    else:
        return False
    return depth < _DEEPEST and all(is_pure(part, depth + 1) for part in parts)
