"""What the instructions that a call ran can have read."""

import functools
import importlib.util
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from torch_keel._user_code import is_frameworks
from torch_keel.capturing.bytecode import Kind, Lookup, Read, Sought, listing_of
from torch_keel.capturing.kinds import is_frameworks_module

Namespace = dict[str, Any]

# Each leads to all of a module's or a frame's variables.
_SCOPES = {"__globals__", "__builtins__", "f_globals", "f_locals", "f_builtins", "f_back"}
# inspect.signature() fetches a function's globals, but uses them only to evaluate annotations.
_SIGNATURE_READERS = ("get_annotations", "_signature_from_function")
_GETTER_MAKERS = {"attrgetter", "methodcaller"}
# These go through an optimizer's groups only to find the parameters.
_GRADIENT_LOOPS = ("zero_grad", "_unscale_grads_")
_FIELD_ATTRIBUTE = re.compile(r"\.(\w+)")


class Chain(NamedTuple):
    """A name in a namespace, and attributes of attributes from there."""

    namespace: int  # its id
    names: tuple[str, ...]
    is_called: bool = False
    by_framework: bool = False
    # Whether the code may read attributes of what it finds, which an optimizer's step does only
    # of its own objects.
    reads_on: bool = True


@dataclass
class Reads:
    """An over-estimate: an attribute that is read from an unknown object counts for all."""

    namespaces: dict[int, Namespace] = field(default_factory=dict)
    chains: set[Chain] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    methods: set[str] = field(default_factory=set)
    # All names in code that is not the framework's: its local variables, and the rest.
    local_names: set[str] = field(default_factory=set)
    outside_names: set[str] = field(default_factory=set)
    # Modules, and classes with their instances, whose every attribute counts. `object` stands for
    # all of them.
    whole: set[object] = field(default_factory=set)
    ran: dict[int, CodeType] = field(default_factory=dict)
    ran_outside: set[int] = field(default_factory=set)  # those that are not the framework's
    made: dict[int, CodeType] = field(default_factory=dict)  # the call made functions of these
    imported: set[str] = field(default_factory=set)  # by code that is not the framework's
    # The names of the functions that use an optimizer's groups, and a scope.
    group_users: set[str] = field(default_factory=set)
    scope_users: set[str] = field(default_factory=set)
    # The names of the functions that use `is`, other than the framework's.
    identity_testers: set[str] = field(default_factory=set)

    def _parts(self) -> list[Any]:
        return [getattr(self, part.name) for part in fields(self)]

    def __or__(self, other: "Reads") -> "Reads":
        return Reads(*(a | b for a, b in zip(self._parts(), other._parts(), strict=True)))

    def covers(self, other: "Reads") -> bool:
        pairs = zip(self._parts(), other._parts(), strict=True)
        return all(set(theirs).issubset(ours) for ours, theirs in pairs)

    def add_run(
        self, code: CodeType, namespace: Namespace, offsets: Iterable[int], in_step: bool
    ) -> None:
        """`in_step` says that the code ran within an optimizer's step()."""
        self.ran[id(code)] = code
        # The framework's dataclasses have methods that come from no file.
        if not is_frameworks(code.co_filename) and not is_frameworks_module(
            namespace.get("__name__")
        ):
            self.ran_outside.add(id(code))
        listing = listing_of(code)
        for offset in offsets:
            if made := listing.functions.get(offset):
                self.made[id(made)] = made
            for read in listing.reads.get(offset, ()):
                self._add(read, code, namespace, in_step)

    def _add(self, read: Read, code: CodeType, namespace: Namespace, in_step: bool) -> None:
        kind, names, by_framework = read.kind, read.names, is_frameworks(code.co_filename)
        if kind is Kind.IMPORT:
            names = (_absolute(names[0], namespace.get("__package__")), *names[1:])
            namespace = sys.modules
            self.imported.update(() if by_framework else names[:1])
        if kind in (Kind.GLOBAL, Kind.IMPORT):
            self._add_chain(namespace, names, read.is_called, by_framework, not in_step)
        if in_step:
            return
        if kind is Kind.IDENTITY:
            self.identity_testers.update(() if by_framework else [code.co_name])
            return
        if kind in (Kind.LOCAL, Kind.CELL):
            variables = self.local_names if kind is Kind.LOCAL else self.outside_names
            variables.update(() if by_framework else names)
            return
        if kind is Kind.ATTRIBUTE:
            (self.methods if read.is_called else self.attributes).update(names)
        # A format string that is used from C may name any attribute.
        passes_format = names[-1:] == ("format",) and not read.is_called and not by_framework
        if kind is Kind.ANYTHING or passes_format or not _GETTER_MAKERS.isdisjoint(names):
            self.whole.add(object)
        self._note_names(names, code)

    def _add_chain(self, namespace: Namespace, *rest: Any) -> None:
        self.namespaces[id(namespace)] = namespace
        self.chains.add(Chain(id(namespace), *rest))

    def _note_names(self, names: tuple[str, ...], code: CodeType) -> None:
        by_framework = is_frameworks(code.co_filename)
        if not by_framework:
            self.outside_names.update(names)
        if "param_groups" in names and not (by_framework and code.co_name in _GRADIENT_LOOPS):
            self.group_users.add(code.co_name)
        if not _SCOPES.isdisjoint(names) and not (
            by_framework and code.co_name in _SIGNATURE_READERS
        ):
            self.scope_users.add(code.co_name)

    def add_attribute(self, owner: object, name: str, frame: FrameType) -> None:
        """One whose name the frame has computed. The owner is None if it is not known."""
        self.attributes.add(name)
        self._note_names((name,), frame.f_code)
        # A wrapper's copies of a function's attributes are read by their names like any others.
        if name == "__dict__" and frame.f_code is not functools.update_wrapper.__code__:
            self.add_whole(owner)
        elif name in ("__getattribute__", "__setattr__"):
            self.whole.add(object)

    def add_whole(self, owner: object) -> None:
        is_namespace = issubclass(type(owner), type | ModuleType)
        self.whole.add(object if owner is None else owner if is_namespace else type(owner))

    def add_format(self, text: str, frame: FrameType) -> None:
        for name in _FIELD_ATTRIBUTE.findall(text):
            self.add_attribute(None, name, frame)

    def add_module(self, name: str, frame: FrameType) -> None:
        by_framework = is_frameworks(frame.f_code.co_filename)
        self._add_chain(sys.modules, (name,), False, by_framework)

    def add_import(self, name: str, frame: FrameType, package: object) -> None:
        self.add_module(name := _absolute(name, package), frame)
        if not is_frameworks(frame.f_code.co_filename):
            self.imported.add(name)

    def add_lookup(self, lookup: Lookup, frame: FrameType) -> None:
        values = lookup.values(frame)
        if lookup.of is Sought.OWNER:
            self.add_whole(values[-1])
            return
        for value in values:
            for name in value if type(value) is tuple else (value,):
                if not issubclass(type(name), str):
                    continue
                if lookup.of is Sought.ATTRIBUTES:
                    self.add_attribute(_owner(values, frame), name, frame)
                elif lookup.of is Sought.MODULE:
                    self.add_module(name, frame)
                else:
                    self._add_chain(sys.modules, (name, "__name__"))


def _owner(arguments: list[object], frame: FrameType) -> object:
    """In `super().__getattribute__(name)` or `object.__getattribute__(owner, name)`."""
    code = frame.f_code
    if not issubclass(type(arguments[0]), str):
        return arguments[0]
    return (
        frame.f_locals.get(code.co_varnames[0])
        if "super" in code.co_names and code.co_argcount
        else None
    )


def _absolute(module: str, package: Any) -> str:
    return importlib.util.resolve_name(module, package) if package else module
