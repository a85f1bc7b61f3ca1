"""Follows everything that a call can read, and makes a node of each thing."""

import builtins
import enum
import functools
import sys
import threading
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter, methodcaller
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler

from torch_keel import _C
from torch_keel._user_code import is_frameworks
from torch_keel.capturing import kinds, natives, optimizers
from torch_keel.capturing.nodes import (
    ALIAS,
    CALL,
    CONSTANT,
    EQUAL,
    FUNCTION,
    INDEX,
    ITEM,
    KEYS,
    LENGTH,
    MEMBERS,
    MISSING,
    NUMBER,
    ROOT,
    TENSOR,
    TYPE,
    Nodes,
    Path,
)
from torch_keel.capturing.reads import Chain, Reads

# Checking more guards, or comparing more bytes, would take about as long as the step's Python.
MAX_GUARDS = 100_000
MAX_COMPARED_BYTES = 1 << 20

# PyTorch's C++ reads these from a custom autograd function.
_READ_FROM_C = {"_backward_cls"}
# The first numbers the hooks, and only has to be new each time. In the second, Dynamo lists every
# module that is alive.
_BOOKKEEPING = {("RemovableHandle", "next_id"), ("GenerationTracker", "generation_values")}
_DESCRIPTIONS = {"__name__", "__qualname__", "__module__", "__doc__", "__annotations__"}
_ADDRESSES = {"data_ptr", "_cdata", "ctypes", "__array_interface__", "stream_id"}
# What a tensor can tell beyond the layout and the flags that its guard checks.
_TENSOR_FIELDS = {"_version", "_base", "grad_fn", "output_nr"}
_MODULE_TABLES = ("._modules", "._parameters", "._buffers")


class UnguardableError(Exception):
    """Says what the guards met that they cannot check."""


class Wrapper:
    """A callable that stands for its `__wrapped__`. Its slots are its own business."""


@dataclass
class Findings:
    # The first thing in reach that guards cannot check.
    objection: str | None = None
    # Each optimizer and scheduler, with its groups' nodes if its scalars can be recomputed.
    steppers: dict[int, list[int] | None] = field(default_factory=dict)
    generators: list[int] = field(default_factory=list)
    # Whether anything but an optimizer's or scheduler's step() may use a group's values.
    shares_hyperparameters: bool = False
    # The ids of the code of the functions that ran and are guarded.
    functions: set[int] = field(default_factory=set)
    # The nodes of variables and attributes, and the names of those that hold data.
    named: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    data_names: set[str] = field(default_factory=set)


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Walk:
    """Breadth first, so that each object is known by its shortest name."""

    def __init__(self, reads: Reads) -> None:
        self.nodes = Nodes()
        self.findings = Findings()
        self.first_gradient = 0
        self._reads = reads
        self._attributes = reads.attributes | _READ_FROM_C
        self._methods = set(reads.methods)
        self._reflects = object in reads.whole
        self._tests_identity = bool(reads.identity_testers)
        self._classes: set[tuple[type, bool]] = set()
        self._readings: set[object] = set()
        self._tables: dict[int, int] = {}
        self._links: set[tuple[int, str, bool | None]] = set()
        self._groups: list[object] = []
        self._leaves: list[int] = []
        self._queue: deque[tuple[Path, object]] = deque()

    def run(self, root: tuple[Any, ...], labels: tuple[str, ...]) -> None:
        nodes, reads = self.nodes, self._reads
        top = nodes.add(Path(0, ROOT, None, "", False, False), root, TYPE)
        for index, (value, label) in enumerate(zip(root, labels, strict=True)):
            self._queue.append((Path(top, INDEX, index, label, False), value))
        for chain in sorted(reads.chains, key=attrgetter("by_framework", "names")):
            self._chain(chain)
        self._class_attributes(torch.Tensor, is_internal=False)
        self._drain()
        self.first_gradient = len(nodes)
        self._queue.extend(nodes.attribute(leaf, "grad") for leaf in self._leaves)
        self._drain()
        if names := _ADDRESSES & reads.outside_names:
            self._object(f"it reads an address, through {min(names)}")
        if absent := reads.imported - sys.modules.keys():
            self._object(f"it looks for the module {min(absent)}, which is not there")
        if reads.scope_users:
            self._object(f"{min(reads.scope_users)}() reads a frame's or a function's variables")
        self.findings.shares_hyperparameters = bool(reads.group_users) or any(
            id(group) in nodes.distinct for group in self._groups
        )

    def _object(self, reason: str) -> None:
        self.findings.objection = self.findings.objection or reason

    def _drain(self) -> None:
        while self._queue:
            path, value = self._queue.popleft()
            if path.reach == ITEM and not path.label.startswith("["):
                self._note_name(str(path.key), value)
            self._visit(path, value)
            if len(self.nodes) + len(self._queue) > MAX_GUARDS:
                last = self.nodes.name(path)
                raise UnguardableError(f"it can read over {MAX_GUARDS:,} objects, such as {last}")

    def _note_name(self, name: str, value: object) -> None:
        """Of the node that comes next."""
        if name in self._reads.outside_names:
            self.findings.named[name].append(len(self.nodes))
            if value is MISSING or kinds.is_data(value):
                self.findings.data_names.add(name)

    # --- Names -----------------------------------------------------------------------

    def _table(self, namespace: dict[str, Any]) -> int:
        if id(namespace) not in self._tables:
            self._tables[id(namespace)] = self.nodes.constant(namespace, "")
        return self._tables[id(namespace)]

    def _link(self, table: dict[str, Any], name: str, label: str, ends: bool | None) -> None:
        """`ends` is None within a chain, and at its end says whether the use is internal."""
        # The user's chains come first, and what suits them suits the framework.
        if {(id(table), name, ends), (id(table), name, False if ends else ends)} & self._links:
            return
        self._links.add((id(table), name, ends))
        path, value = self.nodes.item(self._table(table), name, label)
        if ends is None:
            self.nodes.pin(path, value)
        else:
            self._queue.append((path._replace(is_internal=ends), value))

    def _chain(self, chain: Chain) -> None:
        """Of the modules that a chain passes through, nothing else counts as read."""
        table, names = self._reads.namespaces[chain.namespace], chain.names
        if names[0] not in table and table is not sys.modules:
            self._link(table, names[0], names[0], None)
            table = vars(builtins)
        at = 0
        while at + 1 < len(names):
            module = table.get(names[at])
            if not _shows(module, names[at + 1]):
                break
            self._link(table, names[at], ".".join(names[: at + 1]), None)
            table, at = vars(module), at + 1
        self._link(table, names[at], ".".join(names[: at + 1]), chain.by_framework)
        if chain.reads_on and (rest := list(names[at + 1 :])):
            self._methods.add(rest.pop() if chain.is_called else rest[-1])
            self._attributes.update(rest)

    def _is_read(self, name: object, value: object) -> bool:
        """Whether the code names an attribute in a way that suits its value."""
        if name in self._attributes:
            return True
        return name in self._methods and type(value) not in (int, float, bool, str, list, dict)

    def _ran(self, value: Any) -> bool:
        if type(value) in (staticmethod, classmethod):
            value = value.__func__
        return type(value) is types.FunctionType and id(value.__code__) in self._reads.ran

    # --- Objects ---------------------------------------------------------------------

    def _visit(self, path: Path, value: Any) -> None:
        nodes, kind = self.nodes, type(value)
        is_value = kind is tuple or kinds.is_comparable(value)
        if is_value and self._tests_identity and not nodes.is_internal(path):
            self._identified_value(path, value)
        elif kinds.is_comparable(value):
            nodes.add(path, value, EQUAL, value)
        elif value is MISSING or natives.is_constant(kind):
            nodes.pin(path, value)
            if kind in kinds.FIELD_GETTERS and {"__get__", "__set__"} & self._reads.outside_names:
                self._object(f"it may read any attribute, through {nodes.name(path)}")
        elif issubclass(kind, kinds.NATIVE_FUNCTIONS):
            self._native_function(path, value)
        elif issubclass(kind, type):
            self._class(path, value)
        elif issubclass(kind, tuple):
            self._sequence(path, value)
        elif id(value) in nodes.distinct:
            nodes.add(path, value, ALIAS, nodes.distinct[id(value)])
        else:
            nodes.distinct[id(value)] = len(nodes)
            if not kinds.is_frameworks_module(kind.__module__):
                path = path._replace(is_internal=False)
            _handler(kind)(self, path, value)

    def _identified_value(self, path: Path, value: object) -> None:
        nodes = self.nodes
        first = nodes.distinct_values.setdefault(id(value), len(nodes))
        if first != len(nodes):
            nodes.add(path, value, ALIAS, first)
        elif type(value) is tuple:
            self._sequence(path, value)
        else:
            nodes.add(path, value, EQUAL, value)

    def _unknown(self, path: Path, value: object) -> None:
        kind = type(value)
        if self.nodes.is_internal(path) and kind.__module__.startswith("torch"):
            self.nodes.pin(path, value)
            return
        self.nodes.add(path, value, TYPE)
        name = self.nodes.name(path)
        if deed := natives.deed(f"{natives.name_of_class(kind)}."):
            self._object(f"it {deed}, through {name}")
        self._object(f"guards cannot see inside {name}, which is a {kind.__name__}")

    def _constant(self, path: Path, value: object) -> None:
        self._members(self.nodes.pin(path, value))

    def _operator(self, path: Path, operator: object) -> None:
        self.nodes.pin(path, operator)
        self._class_attributes(type(operator), is_internal=True)
        if getattr(operator, "__name__", "").startswith(("from_file", "_print")):
            self._object(f"it uses a file, through {self.nodes.name(path)}")

    def _comparable(self, path: Path, value: object) -> None:
        self._members(self.nodes.add(path, value, EQUAL, value))

    def _tensor(self, path: Path, tensor: torch.Tensor) -> None:
        nodes = self.nodes
        with torch._C.DisableTorchFunction():
            if not kinds.is_plain(tensor):
                nodes.add(path, tensor, TYPE)
                self._object(f"{nodes.name(path)} is not a plain Keel or CPU tensor")
                return
            is_leaf, requires_grad = tensor.is_leaf, tensor.requires_grad
            retains_grad = tensor.retains_grad
        node = nodes.add(path, tensor, TENSOR)
        if (is_leaf or retains_grad) and not self.first_gradient:
            self._leaves.append(node)
            for name in ("_backward_hooks", "_post_accumulate_grad_hooks") * requires_grad:
                self._queue.append(nodes.attribute(node, name, "'s hooks"))
        self._fields(node, _TENSOR_FIELDS)
        if not is_leaf:
            self._queue.append(nodes.attribute(node, "retains_grad"))
        self._members(node)

    def _sequence(self, path: Path, items: Any) -> None:
        base: Any = list if isinstance(items, list) else tuple
        node = self.nodes.add(path, items, LENGTH, base.__len__(items))
        listed = enumerate(base.__iter__(items))
        self._queue.extend((Path(node, INDEX, i, f"[{i}]"), item) for i, item in listed)
        self._members(node)

    def _mapping(self, path: Path, mapping: dict[object, object]) -> None:
        nodes, keys = self.nodes, tuple(dict.keys(mapping))
        if mapping is sys.modules:
            nodes.pin(path, mapping)
            self._object("it looks in sys.modules by a name that it computes")
            return
        reorders = isinstance(mapping, OrderedDict) and len(keys) > 1
        if reorders or not kinds.is_comparable(keys):
            node = nodes.add(path, mapping, TYPE)
            self._queue.append(nodes.call(node, kinds.flat_items, "'s items"))
        else:
            in_module = path.label in _MODULE_TABLES
            node = nodes.add(path._replace(label="") if in_module else path, mapping, KEYS, keys)
            self._queue.extend(
                nodes.item(node, k, f".{k}" if in_module else f"[{k!r}]") for k in keys
            )
        self._members(node)

    def _buffer(self, path: Path, buffer: Any) -> None:
        nodes, is_array = self.nodes, kinds.is_numpy(type(buffer), "ndarray", "generic")
        node = nodes.add(path, buffer, TYPE)
        if (buffer if is_array else memoryview(buffer)).nbytes > MAX_COMPARED_BYTES:
            self._object(f"{nodes.name(path)} is an array too large to compare")
            return
        contents = kinds.contents(buffer)
        nodes.add(Path(node, CALL, kinds.contents, ""), contents, EQUAL, contents)
        if is_array and buffer.dtype.hasobject:
            self._queue.append(nodes.call(node, methodcaller("tolist"), ""))
        self._fields(node, {"base", "obj", "flags", "readonly"})
        self._members(node)

    def _generator(self, path: Path, generator: object) -> None:
        self.findings.generators.append(node := self.nodes.pin(path, generator))
        self._members(node)

    def _parts(self, path: Path, value: object) -> None:
        node = self.nodes.add(path, value, TYPE)
        for name in next(names for kind, names in kinds.PARTS.items() if isinstance(value, kind)):
            part, found = self.nodes.attribute(node, name)
            if name == "__self__" and self.nodes.name(path) == "the function":
                part = part._replace(label="self", continues=False)
            self._queue.append((part, found))
        self._fields(node, {"__doc__"})
        self._members(node)

    def _cell(self, path: Path, cell: types.CellType) -> None:
        node = self.nodes.add(path, cell, TYPE)
        contents, value = self.nodes.attribute(node, "cell_contents", "")
        # An optional part, such as a scheduler, is often None. Only `nonlocal` can change it.
        self._note_name(path.label, self if value is None else value)
        self._visit(contents, value)

    def _view(self, path: Path, value: object) -> None:
        view = next(view for kind, view in kinds.VIEWS if isinstance(value, kind))
        node = self.nodes.add(path, value, TYPE)
        self._queue.append(self.nodes.call(node, view, ""))
        self._fields(node, {"maxlen"})
        if isinstance(value, kinds.LOCK) and value.locked():
            self._object(f"it may wait for another thread, through {self.nodes.name(path)}")
        self._members(node)

    def _wrapper(self, path: Path, value: object) -> None:
        node = self.nodes.add(path, value, TYPE)
        self._queue.append(self.nodes.attribute(node, "__wrapped__", ""))
        self._instance_dict(node)

    def _instance(self, path: Path, value: object) -> None:
        kind = type(value)
        bases = kinds.native_bases(kind)
        if kinds.is_numpy(kind, "_ArrayFunctionDispatcher") or all(
            issubclass(base, BaseException) for base in bases
        ):
            node = self.nodes.add(path, value, TYPE) if not bases else self.nodes.pin(path, value)
        elif kinds.is_buffer_of_numbers(value):
            return self._buffer(path, value)
        else:
            return self._unknown(path, value)
        if optimizers.is_optimizer(value):
            return self._optimizer(node, value)
        if issubclass(kind, LRScheduler):
            self.findings.steppers[node] = None
            self._queue.append(self.nodes.call(node, optimizers.only_sets_rates, "'s functions"))
        self._members(node)

    def _members(self, node: int, but: tuple[str, ...] = ()) -> None:
        """The attributes of an object of any kind, and of its class."""
        nodes = self.nodes
        owner = nodes.value(node)
        kind = type(owner)
        if kind in (tuple, list, dict):
            return
        self._class_attributes(kind, nodes.internal[node])
        for name, slot in kinds.slots(kind):
            path, value = nodes.call(node, slot.__get__, f".{name}")
            if self._is_whole(kind) or self._is_read(name, value):
                self._note_name(name, value)
                self._visit(path, value)
        if isinstance(owner, BaseException | defaultdict):  # their own methods read these from C
            self._queue.extend(nodes.attribute(node, name) for name in kinds.fields(kind))
        # The many empty tables of hooks are not worth a second node each.
        if kind is not OrderedDict or owner or not nodes.labels[node][1].endswith("hooks"):
            self._instance_dict(node, but)

    def _fields(self, node: int, names: set[str]) -> None:
        """Those of these attributes, which C keeps, that the user's code or a library's names."""
        for name in sorted(names & self._reads.outside_names):
            self._queue.append(self.nodes.attribute(node, name))

    def _is_whole(self, kind: type) -> bool:
        # A namespace compares and prints its attributes from C.
        return (
            self._reflects or kind in self._reads.whole or issubclass(kind, types.SimpleNamespace)
        )

    def _instance_dict(self, node: int, but: tuple[str, ...] = ()) -> None:
        nodes, kind = self.nodes, type(self.nodes.value(node))
        if issubclass(kind, threading.local):
            path, members = nodes.attribute(node, "__dict__", "")
        elif kind.__dictoffset__:
            path, members = Path(node, MEMBERS, None, ""), _C.own_dict(nodes.value(node))
        else:
            return
        table = nodes.add(path, members, KEYS, tuple(members))
        if "__array_interface__" in members:
            self._object(f"it may read memory by its address, through {nodes.name(path)}")
        for name, value in members.items():
            if name not in but and (self._is_whole(kind) or self._is_read(name, value)):
                self._queue.append(nodes.item(table, name, f".{name}"))

    # --- Code ------------------------------------------------------------------------

    def _check_native(self, function: Any, through: str) -> None:
        """The profile function sees no call that C makes, so having one in reach is enough."""
        name = natives.name_of(function)
        if not natives.is_known(name):
            self._object(f"it {natives.describe_call(name)}, through {through}")

    def _native_function(self, path: Path, function: Any) -> None:
        nodes, owner = self.nodes, getattr(function, "__self__", None)
        if not nodes.is_internal(path):
            self._check_native(function, nodes.name(path))
        if owner is None or getattr(function, "__module__", None):
            nodes.pin(path, function)
        else:  # each read of a method makes a new object
            node = nodes.add(path, function, TYPE)
            self._queue.append(nodes.attribute(node, "__name__", ""))
            if not issubclass(type(owner), types.ModuleType):
                self._queue.append(nodes.attribute(node, "__self__"))
            if function.__name__.startswith(("format", "__getattribute__", "__setattr__")):
                self._object(f"it may read any attribute, through {nodes.name(path)}")
        for question, arguments in natives.readings(function):
            if (question, arguments) not in self._readings:
                self._readings.add((question, arguments))
                ask = functools.partial(question, *arguments)
                node = nodes.constant(
                    ask, f"{question.__name__}({', '.join(map(repr, arguments))})", True
                )
                self._queue.append(nodes.call(node, functools.partial.__call__, ""))

    def _function(self, path: Path, function: types.FunctionType) -> None:
        nodes, code = self.nodes, function.__code__
        is_outside = not is_frameworks(code.co_filename)
        if is_outside:
            path = path._replace(is_internal=False)
        node = nodes.add(path, function, FUNCTION, (code, function.__globals__))
        ran = self._ran(function)
        if is_outside or vars(function) or {"getattr", "hasattr"} & self._reads.outside_names:
            self._instance_dict(node)
        if is_outside:
            self._fields(node, _DESCRIPTIONS)
        inspected = not self._attributes.isdisjoint(
            ("__defaults__", "__kwdefaults__", "__closure__")
        )
        if not ran and not (is_outside and inspected):
            return
        self.findings.functions.add(id(code))
        if function.__closure__:
            cells = nodes.add(*nodes.attribute(node, "__closure__", ""), TYPE)
            for index, name in enumerate(code.co_freevars):
                cell = function.__closure__[index]
                self._queue.append((Path(cells, INDEX, index, name, False), cell))
        # Defaults that a function lacks were not used by a call that worked.
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name) or inspected:
                self._queue.append(nodes.attribute(node, name, "'s defaults"))

    def _namespace(self, owner: Any, members: dict[str, Any], name: str, internal: bool) -> None:
        """Those of a module or a class. Python looks the special names up by itself."""
        nodes = self.nodes
        is_module = issubclass(type(owner), types.ModuleType)
        is_outside = not kinds.is_frameworks_module(name if is_module else owner.__module__)
        table = Path(0, CONSTANT, members, name, False, internal and not is_outside)
        if is_outside:
            node = nodes.add(table, members, KEYS, tuple(members))
        else:
            node = nodes.add(table, members, LENGTH, len(members))
        is_whole = owner in self._reads.whole or (self._reflects and is_outside)
        for key, value in list(members.items()):
            if _is_dunder(key):
                is_implicit = type(value) is not types.FunctionType and hasattr(value, "__get__")
                is_implicit |= type(value) is not types.FunctionType and callable(value)
                is_implicit &= is_outside
            else:
                is_implicit = is_whole
            is_bookkeeping = not is_outside and (name, key) in _BOOKKEEPING
            if is_bookkeeping or type(value) is types.GetSetDescriptorType:
                continue
            if (
                is_implicit
                or self._is_read(key, value)
                or (self._ran(value) and (not is_module or _is_dunder(key)))
            ):
                path, _ = nodes.item(node, key, f".{key}")
                if not is_outside and key not in self._reads.outside_names:
                    path = path._replace(is_internal=True)
                self._queue.append((path, value))

    def _module(self, path: Path, module: types.ModuleType) -> None:
        node, members = self.nodes.pin(path, module), _C.own_dict(module)
        self._namespace(module, members, members.get("__name__", ""), self.nodes.internal[node])
        self._class_attributes(type(module), self.nodes.internal[node])

    def _class(self, path: Path, kind: type) -> None:
        is_internal = self.nodes.is_internal(path)
        self.nodes.pin(path, kind)
        self._class_attributes(kind, is_internal)
        for base in () if is_internal else kinds.native_bases(kind):
            is_getter = base in (attrgetter, methodcaller) and self._reflects
            if not natives.is_known_class(base) and not is_getter:
                deed = natives.describe_call(natives.name_of_class(base))
                self._object(f"it {deed}, through {self.nodes.name(path)}")

    def _class_attributes(self, kind: type, is_internal: bool) -> None:
        metaclass: type = type(kind)
        for base in (*kind.__mro__, *metaclass.__mro__):
            is_python = kinds.is_written_in_python(base)
            if (key := (base, is_internal and not is_python)) in self._classes:
                continue
            self._classes.add(key)
            if is_python:
                self._namespace(base, kinds.members_of(base), base.__name__, False)
                if not kinds.is_frameworks_module(base.__module__):
                    node = self.nodes.constant(base, base.__name__)
                    self.nodes.pin(*self.nodes.attribute(node, "__bases__", "'s bases"))
                    self._fields(node, _DESCRIPTIONS)
            elif not is_internal:
                for name in self._reads.outside_names.intersection(vars(base)):
                    member = vars(base)[name]
                    if (
                        isinstance(member, kinds.NATIVE_FUNCTIONS)
                        and self._is_read(name, member)
                        and not _is_dunder(name)
                    ):
                        self._check_native(member, f"{base.__name__}.{name}")

    # --- Optimizers ------------------------------------------------------------------

    def _optimizer(self, node: int, optimizer: torch.optim.Optimizer) -> None:
        """Its step() is run or recomputed, so the values in its groups are free to change."""
        nodes, recomputed = self.nodes, optimizers.can_recompute(optimizer)
        shows_groups = bool(self._reads.group_users) or self._is_whole(type(optimizer))
        self._members(node, but=() if shows_groups else ("param_groups",))
        path, groups = nodes.attribute(node, "param_groups")
        listing = nodes.add(path, groups, LENGTH, len(groups))
        group_nodes = [
            self._group(Path(listing, INDEX, index, f"[{index}]"), group, recomputed)
            for index, group in enumerate(groups)
        ]
        self._groups += groups
        self.findings.steppers[node] = group_nodes if recomputed else None
        if recomputed:
            self._queue.extend(nodes.attribute(node, name) for name in ("state", "defaults"))
        own_hooks = [nodes.attribute(node, name, "'s hooks") for name in optimizers.HOOKS]
        label = "the optimizer hooks"
        shared_hooks = [(Path(0, CONSTANT, h, label, False), h) for h in optimizers.GLOBAL_HOOKS]
        for path, hooks in (*own_hooks, *shared_hooks):
            if hooks is not MISSING:
                nodes.add(path, hooks, LENGTH, len(hooks))

    def _group(self, path: Path, group: dict[str, Any], recomputed: bool) -> int:
        nodes = self.nodes
        node = nodes.add(path, group, KEYS, tuple(group))
        for key in group if recomputed else ["params"]:
            item, value = nodes.item(node, key, f"[{key!r}]")
            if key == "betas":
                pair = nodes.add(item, value, LENGTH, 2)
                for index in range(2):
                    nodes.add(Path(pair, INDEX, index, f"[{index}]"), value[index], NUMBER)
            elif key in optimizers.FREE_NUMBERS:
                nodes.add(item, value, NUMBER, None if key == "lr" else bool(value))
            else:
                self._queue.append((item, value))
        return node


def _shows(module: Any, name: str) -> bool:
    """Whether it is a module whose attribute of that name is simply the one in its dict."""
    kind = type(module)
    if not issubclass(kind, types.ModuleType) or name not in _C.own_dict(module):
        return False
    overrides = (vars(base) for base in kind.__mro__[:-2])
    return not any(name in one or "__getattribute__" in one for one in overrides)


def _handler(kind: type) -> Callable[[Walk, Path, Any], None]:
    if kinds.is_numpy(kind, "ndarray", "generic"):
        return Walk._buffer
    return next((one for handled, one in _HANDLERS if issubclass(kind, handled)), Walk._instance)


_HANDLERS: tuple[tuple[Any, Callable[[Walk, Path, Any], None]], ...] = (
    (enum.Enum, Walk._constant),
    (kinds.OPERATORS, Walk._operator),
    (kinds.COMPARABLE, Walk._comparable),
    (torch.Tensor, Walk._tensor),
    (dict, Walk._mapping),
    (list, Walk._sequence),
    (types.FunctionType, Walk._function),
    (types.CellType, Walk._cell),
    (types.ModuleType, Walk._module),
    (Wrapper, Walk._wrapper),
    (tuple(kinds.PARTS), Walk._parts),
    (tuple(kind for kind, _ in kinds.VIEWS), Walk._view),
    (torch.Generator, Walk._generator),
    (torch.jit.ScriptModule, Walk._unknown),
)
