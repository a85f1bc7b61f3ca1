"""What each instruction of a code object reads by name.

An instruction that is not understood counts as reading more, never less.
"""

import dis
import enum
import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import NamedTuple

from torch_keel._user_code import is_frameworks

_CALLS = ("CALL", "PRECALL", "CALL_METHOD", "CALL_FUNCTION")
# These reach an attribute by a name that is a value.
_BY_NAME = ("__getattribute__", "__setattr__")


class Kind(enum.Enum):
    GLOBAL = enum.auto()  # a global, and then attributes of attributes
    IMPORT = enum.auto()  # a module, and perhaps one of its attributes
    ATTRIBUTE = enum.auto()  # of an object that is not known
    LOCAL = enum.auto()
    CELL = enum.auto()
    IDENTITY = enum.auto()  # of two values that are no constants
    ANYTHING = enum.auto()


class Read(NamedTuple):
    kind: Kind
    names: tuple[str, ...] = ()
    is_called: bool = False  # the last name, as a method


class Sought(enum.Enum):
    ATTRIBUTES = enum.auto()
    OWNER = enum.auto()  # all of its attributes
    MODULE = enum.auto()
    PRESENCE = enum.auto()  # of a module


class Lookup(NamedTuple):
    """A read whose name or owner is a variable's value when the instruction runs."""

    of: Sought
    loads: Sequence[dis.Instruction]

    def values(self, frame: FrameType) -> list[object]:
        values: list[object] = []
        for load in self.loads:
            if load.opname == "LOAD_CONST":
                values.append(load.argval)
            else:
                scope = frame.f_globals if load.opname == "LOAD_GLOBAL" else frame.f_locals
                values += map(scope.get, _variables(load))
        return values


@dataclass
class Listing:
    """By the offset that a trace function sees."""

    reads: dict[int, list[Read]] = field(default_factory=dict)
    lookups: dict[int, Lookup] = field(default_factory=dict)
    functions: dict[int, CodeType] = field(default_factory=dict)  # that it makes


def _variables(load: dis.Instruction) -> tuple[str, ...]:
    return load.argval if isinstance(load.argval, tuple) else (load.argval,)


def _is_simple(load: dis.Instruction) -> bool:
    return load.opname.startswith(("LOAD_CONST", "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"))


def _is_method(load: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return load.opname == "LOAD_ATTR" and bool((load.arg or 0) & 1)
    return load.opname == "LOAD_METHOD"


def _simple_arguments(rest: Sequence[dis.Instruction]) -> Sequence[dis.Instruction] | None:
    """Those of the call that follows, if they are all variables and constants."""
    count = next((i for i, one in enumerate(rest) if not _is_simple(one)), 0)
    return rest[:count] if count and rest[count].opname in _CALLS else None


def _key(rest: Sequence[dis.Instruction]) -> Sequence[dis.Instruction] | None:
    """Where the key comes from, if a mapping goes on as in `[key]` or `.get(key)`."""
    if len(rest) < 2:
        return None
    if _is_simple(rest[0]) and ("_SUBSCR" in rest[1].opname or rest[1].argrepr == "[]"):
        return rest[:1]
    is_get = _is_method(rest[0]) and rest[0].argval == "get"
    return _simple_arguments(rest[1:]) if is_get else None


class _Reader:
    """Goes through one run of instructions that no jump enters."""

    def __init__(self, code: CodeType, listing: Listing, run: list[dis.Instruction]) -> None:
        self.code, self.listing, self.run = code, listing, run
        self.at = 0
        self.offset = 0

    def read_all(self) -> None:
        while self.at < len(self.run):
            one = self.run[self.at]
            self.offset = one.offset
            self.at += 1
            self._read(one)

    def _add(self, kind: Kind, *names: str, is_called: bool = False) -> None:
        self.listing.reads.setdefault(self.offset, []).append(Read(kind, names, is_called))

    def _look_up(self, of: Sought, loads: Sequence[dis.Instruction] | None) -> None:
        if loads:
            self.listing.lookups[self.offset] = Lookup(of, loads)
        else:
            self._add(Kind.ANYTHING)

    def _simple_load_at(self, at: int) -> Sequence[dis.Instruction] | None:
        return self.run[at : at + 1] if at >= 0 and _is_simple(self.run[at]) else None

    def _tests_membership(self) -> bool:
        return self.at < len(self.run) and self.run[self.at].opname == "CONTAINS_OP"

    def _read(self, one: dis.Instruction) -> None:
        if isinstance(one.argval, CodeType):
            self.listing.functions[self.offset] = one.argval
        elif "LOAD_FAST" in one.opname:
            self._add(Kind.LOCAL, *_variables(one))
        elif one.opname == "LOAD_DEREF":
            self._add(Kind.CELL, one.argval)
        elif one.opname == "IS_OP":
            if self.at < 2 or self.run[self.at - 2].opname != "LOAD_CONST":
                self._add(Kind.IDENTITY)
        elif one.opname == "MATCH_CLASS":
            # Its keywords are the constant before it, and the class names its positions.
            self._look_up(Sought.ATTRIBUTES, None if one.arg else self._simple_load_at(self.at - 2))
        elif one.opname == "IMPORT_NAME":
            self._import(one.argval)
        elif one.opname.startswith("LOAD_") and one.opname.endswith(("_GLOBAL", "_NAME")):
            self._global(one.argval)
        elif one.opname.endswith(("_GLOBAL", "_NAME", "_GLOBALS")):
            self._add(Kind.GLOBAL, one.argval)
        elif one.opcode in dis.hasname and one.opname != "IMPORT_FROM":
            self._attribute(one)

    def _import(self, name: str) -> None:
        level, members = (one.argval for one in self.run[self.at - 3 : self.at - 1])
        for member in members or ():
            self._add(Kind.IMPORT, "." * level + name, member)
        if not members:
            self._add(Kind.IMPORT, *name.split("."))
            self._add(Kind.IMPORT, name.partition(".")[0])

    def _global(self, name: str) -> None:
        names, is_called = [name], False
        for one in self.run[self.at :]:
            if one.opname not in ("LOAD_ATTR", "LOAD_METHOD") or one.argval in (
                *_BY_NAME,
                "__dict__",
            ):
                break
            self.at += 1
            names.append(one.argval)
            is_called = _is_method(one)
            if names == ["sys", "modules"] and self._module():
                return
        self._add(Kind.GLOBAL, *names, is_called=is_called)

    def _module(self) -> bool:
        """Whether this use of `sys.modules` is of one key that can be told."""
        rest = self.run[self.at :]
        if loads := _key(rest):
            self._look_up(Sought.MODULE, loads)
        elif self._tests_membership() and (loads := self._simple_load_at(self.at - 3)):
            self._look_up(Sought.PRESENCE, loads)
        return bool(loads)

    def _attribute(self, one: dis.Instruction) -> None:
        rest = self.run[self.at :]
        self._add(Kind.ATTRIBUTE, one.argval, is_called=_is_method(one))
        if one.argval in _BY_NAME:
            # The framework gives a constant name whole, whatever it then does for the value.
            is_constant = (
                rest and rest[0].opname == "LOAD_CONST" and is_frameworks(self.code.co_filename)
            )
            self._look_up(Sought.ATTRIBUTES, rest[:1] if is_constant else _simple_arguments(rest))
        # The keys of every object's dict are guarded.
        elif one.argval == "__dict__" and not self._tests_membership():
            if loads := _key(rest):
                self._look_up(Sought.ATTRIBUTES, loads)
            else:
                self._look_up(Sought.OWNER, self._simple_load_at(self.at - 2))


def listing_of(code: CodeType) -> Listing:
    return _listing_of(code, id(code))


# Code that is compiled again, as in a notebook, equals the old, but makes other functions.
@functools.lru_cache(maxsize=4096)
def _listing_of(code: CodeType, address: int) -> Listing:
    runs: list[list[dis.Instruction]] = [[]]
    prefix = None
    for one in dis.get_instructions(code):
        if one.is_jump_target:
            runs.append([])
        if one.opname == "EXTENDED_ARG":
            prefix = one.offset if prefix is None else prefix
        elif one.opname != "PUSH_NULL":
            # Not every Python traces the instruction after a prefix.
            runs[-1].append(one if prefix is None else one._replace(offset=prefix))
            prefix = None
    listing = Listing()
    for run in runs:
        _Reader(code, listing, run).read_all()
    return listing
