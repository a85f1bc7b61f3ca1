"""Follows everything that a call can read, and turns it into guards."""

import builtins
import functools
import logging
import os
import random
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import torch
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from torch_keel import _C
from torch_keel.capturing import kinds, optimizers
from torch_keel.capturing.reads import Reads, is_library

MAX_GUARDS = 100_000
MAX_COMPARED_BYTES = 1 << 20

# The twins of those in src/aten/capture/guards.h.
ROOT, CONSTANT, ITEM, INDEX, CALL = range(5)
TYPE, IDENTICAL, EQUAL, LENGTH, KEYS, ALIAS, DISTINCT, TENSOR, NUMBER = range(9)

# Reading these reaches other memory than a tensor's own, or depends on where that is.
_ADDRESSING = {"as_strided", "storage_offset", "untyped_storage", "storage", "set_", "_base"}
_FOLLOWED_IN_LIBRARIES = (types.ModuleType, list, *kinds.PLAIN)
_MISSING = object()


class UnguardableError(Exception):
    """Says what the guards met that they cannot check."""


class Wrapper:
    """A callable that stands for its `__wrapped__`. Its slots are its own business."""


class _Path(NamedTuple):
    parent: int
    reach: int
    key: object
    label: str
    # Whether the label follows its parent's.
    continues: bool = True


class State:
    """The guards of one recording, and where among them the optimizers and generators are."""

    def __init__(self, walk: "_Walk") -> None:
        pins_offsets = not _ADDRESSING.isdisjoint(walk.reads.user_names)
        self.guards = _C.Guards(walk.nodes, walk.first_gradient, pins_offsets, _MISSING)
        self.reads = walk.reads
        self.steppers = walk.steppers
        self.generators = walk.generators
        self.shares_hyperparameters = walk.shares_hyperparameters()
        self._labels = walk.labels

    def __len__(self) -> int:
        return len(self._labels)

    def label(self, node: int) -> str:
        parent, label = self._labels[node]
        return label if parent is None else self.label(parent) + label


class _Walk:
    """Breadth first, so that each object is known by its shortest name."""

    def __init__(self, reads: Reads) -> None:
        self.reads = reads
        self.nodes: list[tuple[int, int, object, int, object, object]] = []
        self.labels: list[tuple[int | None, str]] = []
        self.first_gradient = 0
        # Each optimizer and scheduler, with its groups' nodes if its scalars can be recomputed.
        self.steppers: dict[int, list[int] | None] = {}
        self.generators: list[int] = []
        self._seen: dict[int, int] = {}
        self._classes: set[tuple[type, bool]] = set()
        self._groups: list[object] = []
        self._leaves: list[int] = []
        self._queue: deque[tuple[_Path, object]] = deque()

    def run(self, root: tuple[Any, ...], labels: tuple[str, ...]) -> None:
        top = self._add(_Path(0, ROOT, None, "", False), root, TYPE)
        for index, (value, label) in enumerate(zip(root, labels, strict=True)):
            self._queue.append((_Path(top, INDEX, index, label, False), value))
        self._add_namespaces()
        self._drain()
        self.first_gradient = len(self.nodes)
        for leaf in list(self._leaves):
            self._call(leaf, attrgetter("grad"), ".grad")
        self._drain()

    def shares_hyperparameters(self) -> bool:
        """Whether anything but an optimizer's or scheduler's step() may use a group's values."""
        return self.reads.uses_hyperparameters or any(id(g) in self._seen for g in self._groups)

    def _add_namespaces(self) -> None:
        built_in: set[str] = set()
        for namespace, names in self.reads.globals.values():
            node = self._constant(namespace, "")
            for name in sorted(names):
                self._item(node, name, name)
            built_in |= names - namespace.keys()
        node = self._constant(vars(builtins), "")
        for name in sorted(built_in):
            self._item(node, name, name)
        for name in sorted(self.reads.modules()):
            self._queue.append(
                (_Path(0, CONSTANT, sys.modules[name], name, False), sys.modules[name])
            )
        if self.reads.uses_environment:
            self._call(self._constant(os.environ, "os.environ"), attrgetter("_data"), "")

    def _drain(self) -> None:
        while self._queue:
            self._visit(*self._queue.popleft())
            if len(self.nodes) + len(self._queue) > MAX_GUARDS:
                last = self._name(self._queue[-1][0]) if self._queue else "a gradient"
                raise UnguardableError(f"it can read over {MAX_GUARDS:,} objects, such as {last}")

    def _name(self, path: _Path) -> str:
        parent, label = (path.parent if path.continues else None), path.label
        while parent is not None:
            parent, prefix = self.labels[parent]
            label = prefix + label
        return label

    def _add(self, path: _Path, value: object, expect: int, expected: object = None) -> int:
        self.nodes.append((path.parent, path.reach, path.key, expect, expected, value))
        self.labels.append((path.parent if path.continues else None, path.label))
        return len(self.nodes) - 1

    def _value(self, node: int) -> Any:
        return self.nodes[node][-1]

    def _constant(self, value: object, label: str) -> int:
        return self._add(_Path(0, CONSTANT, value, label, False), value, TYPE)

    def _result(
        self, node: int, function: Callable[[Any], object], label: str
    ) -> tuple[_Path, Any]:
        try:
            value = function(self._value(node))
        except Exception:
            value = _MISSING
        return _Path(node, CALL, function, label), value

    def _call(self, node: int, function: Callable[[Any], object], label: str) -> None:
        self._queue.append(self._result(node, function, label))

    def _pin(self, node: int, attribute: str, label: str) -> None:
        """Guard an attribute by identity, without following it."""
        path, value = self._result(node, attrgetter(attribute), label)
        self._add(path, value, IDENTICAL, value)

    def _item(self, node: int, key: object, label: str) -> None:
        self._queue.append((_Path(node, ITEM, key, label), self._value(node).get(key, _MISSING)))

    def _visit(self, path: _Path, value: Any) -> None:
        kind = type(value)
        if value is _MISSING or (issubclass(kind, kinds.OPAQUE) and kinds.is_bare(kind)):
            self._add(path, value, IDENTICAL, value)
        elif issubclass(kind, kinds.COMPARABLE) and kinds.is_bare(kind):
            self._add(path, value, EQUAL, value)
        elif id(value) in self._seen and kind is not tuple:
            self._add(path, value, ALIAS, self._seen[id(value)])
        else:
            self._seen[id(value)] = len(self.nodes)
            _handler(kind)(self, path, value)

    def _opaque(self, path: _Path, value: object) -> None:
        self._attributes(self._add(path, value, IDENTICAL, value), by_library=True)

    def _comparable(self, path: _Path, value: object) -> None:
        self._attributes(self._add(path, value, EQUAL, value))

    def _logger(self, path: _Path, logger: logging.Logger) -> None:
        self._call(self._add(path, logger, IDENTICAL, logger), kinds.log_level, "'s level")

    def _tensor(self, path: _Path, tensor: torch.Tensor) -> None:
        with torch._C.DisableTorchFunction():
            if not kinds.is_plain(tensor):
                raise UnguardableError(f"{self._name(path)} is not a plain Keel or CPU tensor")
            is_leaf, requires_grad = tensor.is_leaf, tensor.requires_grad
        node = self._add(path, tensor, TENSOR)
        if is_leaf and not self.first_gradient:
            self._leaves.append(node)
            if requires_grad:
                self._call(node, attrgetter("_backward_hooks"), "'s hooks")
                self._call(node, attrgetter("_post_accumulate_grad_hooks"), "'s hooks")
        if self.reads.names_attribute("_version"):
            self._call(node, attrgetter("_version"), "._version")
        if requires_grad or vars(tensor) or self.reads.probes or type(tensor) is not torch.Tensor:
            self._attributes(node)

    def _sequence(self, path: _Path, items: list[object] | tuple[object, ...]) -> None:
        node = self._add(path, items, LENGTH, len(items))
        self._queue.extend((_Path(node, INDEX, i, f"[{i}]"), item) for i, item in enumerate(items))
        self._subclass(node)

    def _mapping(self, path: _Path, mapping: dict[object, object]) -> None:
        keys = tuple(dict.keys(mapping))
        reorders = isinstance(mapping, OrderedDict) and len(keys) > 1
        if reorders or not all(isinstance(key, kinds.PLAIN) for key in keys):
            node = self._add(path, mapping, TYPE)
            self._call(node, kinds.flat_items, "'s items")
        else:
            node = self._add(path, mapping, KEYS, keys)
            in_module = path.label in ("._modules", "._parameters", "._buffers")
            for key, value in dict.items(mapping):
                parent_label = f".{key}" if in_module else f"[{key!r}]"
                self._queue.append((_Path(node, ITEM, key, parent_label), value))
            if in_module:
                self.labels[node] = (path.parent, "")
        self._subclass(node)

    def _subclass(self, node: int) -> None:
        if kinds.is_written_in_python(type(self._value(node))):
            self._attributes(node)
        self._fields(node)

    def _fields(self, node: int) -> None:
        for name in kinds.fields(type(self._value(node))):
            if self.reads.names_attribute(name):
                self._call(node, attrgetter(name), f".{name}")

    def _buffer(self, path: _Path, buffer: Any) -> None:
        size = buffer.nbytes if hasattr(buffer, "nbytes") else memoryview(buffer).nbytes
        if size > MAX_COMPARED_BYTES:
            raise UnguardableError(f"{self._name(path)} is an array too large to compare")
        node, contents = self._add(path, buffer, TYPE), kinds.contents(buffer)
        self._add(_Path(node, CALL, kinds.contents, ""), contents, EQUAL, contents)
        if kinds.is_numpy(type(buffer), "ndarray") and buffer.dtype.hasobject:
            self._call(node, methodcaller("tolist"), "")
        if kinds.is_written_in_python(type(buffer)):
            self._attributes(node)

    def _generator(self, path: _Path, generator: object) -> None:
        self.generators.append(self._add(path, generator, IDENTICAL, generator))

    def _refuse(self, path: _Path, value: object) -> None:
        name = type(value).__name__
        raise UnguardableError(f"guards cannot see inside {self._name(path)}, which is a {name}")

    def _parts(self, path: _Path, value: object) -> None:
        # The profile function does not see a call from C to C.
        if isinstance(value, functools.partial) and value.func is print:
            raise UnguardableError(f"it may print through {self._name(path)}")
        node = self._add(path, value, TYPE)
        for name in next(names for kind, names in kinds.PARTS.items() if isinstance(value, kind)):
            part, found = self._result(node, attrgetter(name), f".{name}")
            if name == "__self__" and self._name(path) == "the function":
                part = part._replace(label="self", continues=False)
            elif name == "cell_contents":
                part = part._replace(label="")
            self._queue.append((part, found))
        if kinds.has_dict(type(value)):
            self._attributes(node)

    def _view(self, path: _Path, value: object) -> None:
        view = next(view for kind, view in kinds.VIEWS if isinstance(value, kind))
        node = self._add(path, value, TYPE)
        self._call(node, view, "")
        self._subclass(node)

    def _wrapper(self, path: _Path, value: object) -> None:
        node = self._add(path, value, TYPE)
        self._call(node, attrgetter("__wrapped__"), "")
        self._members(node, False, self.reads.reflects)

    def _builtin(self, path: _Path, function: Any) -> None:
        owner = function.__self__
        if owner is None or isinstance(owner, types.ModuleType | type):
            self._add(path, function, IDENTICAL, function)
            return
        node = self._add(path, function, TYPE)
        self._call(node, attrgetter("__name__"), "")
        self._call(node, attrgetter("__self__"), ".__self__")

    def _function(self, path: _Path, function: types.FunctionType) -> None:
        node = self._add(path, function, TYPE)
        for name in ("__code__", "__globals__"):
            self._pin(node, name, "")
        ran = self.reads.ran(function.__code__)
        if ran or vars(function) or self.reads.probes:
            self._attributes(node)
        if not ran:
            return
        if function.__closure__:
            cells = self._add(*self._result(node, attrgetter("__closure__"), ""), TYPE)
            for index, name in enumerate(function.__code__.co_freevars):
                cell = function.__closure__[index]
                self._queue.append((_Path(cells, INDEX, index, name, False), cell))
        if not is_library(function.__globals__.get("__name__")):
            self._call(node, attrgetter("__defaults__"), "'s defaults")
            self._call(node, attrgetter("__kwdefaults__"), "'s defaults")

    def _module(self, path: _Path, module: types.ModuleType) -> None:
        self._add(path, module, IDENTICAL, module)
        members, library = vars(module), is_library(module.__name__)
        table = _Path(0, CONSTANT, members, module.__name__, False)
        node = self._add(table, members, TYPE if library else LENGTH, len(members))
        for name, value in list(members.items()):
            item = _Path(node, ITEM, name, f".{name}")
            if not library:
                if self._ran(value) or self.reads.may_read(name, value, False, self.reads.reflects):
                    self._queue.append((item, value))
            elif not (self.reads.by_user(name, value) or self._layers_call(module, name)):
                continue
            elif isinstance(value, _FOLLOWED_IN_LIBRARIES) or self._is_patched(value):
                self._queue.append((item, value))
            else:
                self._add(item, value, IDENTICAL, value)

    def _layers_call(self, module: types.ModuleType, name: str) -> bool:
        return module is torch.nn.functional and name[0] != "_" and self.reads.mentions(name)

    def _ran(self, value: object) -> bool:
        return isinstance(value, types.FunctionType) and self.reads.ran(value.__code__)

    @staticmethod
    def _is_patched(value: object) -> bool:
        return isinstance(value, types.FunctionType) and not is_library(value.__module__)

    def _class(self, path: _Path, kind: type) -> None:
        self._add(path, kind, IDENTICAL, kind)
        self._class_attributes(kind)

    def _class_attributes(self, kind: type) -> None:
        """Of a library's class, only the methods that ran are guarded, against being patched."""
        by_library = kinds.has_library_base(kind)
        metaclass: type = type(kind)
        for base in (*kind.__mro__, *metaclass.__mro__):
            if (base, by_library) in self._classes:
                continue
            self._classes.add((base, by_library))
            members, library = vars(base), is_library(base.__module__)
            table = _Path(0, CONSTANT, members, base.__name__, False)
            if not library:
                node = self._add(table, members, LENGTH, len(members))
                self._pin(self._constant(base, base.__name__), "__bases__", "'s bases")
            elif issubclass(base, torch.nn.Module):
                node = self._add(table, members, TYPE)
            else:
                continue
            for name, value in members.items():
                item = _Path(node, ITEM, name, f".{name}")
                ran = self._ran(value)
                if library:
                    if ran:
                        self._add(item, value, IDENTICAL, value)
                elif ran or self.reads.may_read(name, value, by_library, self.reads.reflects):
                    self._queue.append((item, value))

    def _attributes(
        self, node: int, *, by_library: bool = False, by_reflection: bool | None = None
    ) -> None:
        kind = type(self._value(node))
        reflected = self.reads.reflects if by_reflection is None else by_reflection
        self._class_attributes(kind)
        for name in kinds.slots(kind):
            path, value = self._result(node, attrgetter(name), f".{name}")
            if self.reads.may_read(name, value, by_library, reflected):
                self._queue.append((path, value))
        self._members(node, by_library, reflected)

    def _members(self, node: int, by_library: bool, reflected: bool) -> None:
        path, members = self._result(node, attrgetter("__dict__"), "")
        if not isinstance(members, dict):
            return
        table = self._add(path, members, KEYS, tuple(members))
        for name, value in members.items():
            if self.reads.may_read(str(name), value, by_library, reflected):
                self._item(table, name, f".{name}")

    def _instance(self, path: _Path, value: object) -> None:
        kind = type(value)
        if kinds.is_transparent(kind):
            node = self._add(path, value, DISTINCT)
        elif kinds.is_buffer(value):
            self._buffer(path, value)
            return
        else:
            node = self._add(path, value, IDENTICAL, value)
            self._fields(node)
            if "__wrapped__" in getattr(value, "__dict__", ()):
                self._call(node, attrgetter("__wrapped__"), "")
        if optimizers.is_optimizer(value):
            self._optimizer(node, value)
            return
        if isinstance(value, LRScheduler):
            self.steppers[node] = None
        by_library = kinds.has_library_base(kind)
        self._attributes(node, by_library=by_library, by_reflection=self._is_reflected(value))

    def _is_reflected(self, value: object) -> bool:
        """Whether all of an instance's attributes count as read."""
        if isinstance(value, torch.nn.Module):
            # PyTorch's layers look attributes up by names that they compute.
            return self.reads.reflects or is_library(type(value).__module__)
        if isinstance(value, LRScheduler):
            return False
        # An object that holds an optimizer counts steps too, and a model's package never sees it.
        if any(map(optimizers.is_optimizer, getattr(value, "__dict__", {}).values())):
            return self.reads.script_reflects
        return self.reads.reflects

    def _optimizer(self, node: int, optimizer: torch.optim.Optimizer) -> None:
        """Its step() is run or recomputed, so the values in its groups are free to change."""
        self._attributes(node, by_reflection=False)
        for name in ("defaults", "_opt_called"):
            self._call(node, attrgetter(name), f".{name}")
        if self.reads.uses_hyperparameters:
            self._call(node, attrgetter("param_groups"), ".param_groups")
        recomputed = optimizers.can_recompute(optimizer)
        path, groups = self._result(node, attrgetter("param_groups"), ".param_groups")
        listing = self._add(path, groups, LENGTH, len(groups))
        nodes = [
            self._group(_Path(listing, INDEX, index, f"[{index}]"), group, recomputed)
            for index, group in enumerate(groups)
        ]
        self._groups += groups
        self.steppers[node] = nodes if recomputed else None
        if recomputed or self.reads.uses_hyperparameters:
            self._call(node, attrgetter("state"), ".state")
        if recomputed:
            for name in ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"):
                self._call(node, attrgetter(name), "'s hooks")
            for hooks in (_global_optimizer_pre_hooks, _global_optimizer_post_hooks):
                self._add(_Path(0, CONSTANT, hooks, "the optimizer hooks", False), hooks, LENGTH, 0)

    def _group(self, path: _Path, group: dict[str, Any], recomputed: bool) -> int:
        node = self._add(path, group, KEYS, tuple(group))
        for key in group if recomputed else ["params"]:
            item, value = _Path(node, ITEM, key, f"[{key!r}]"), group[key]
            if key == "betas":
                pair = self._add(item, value, LENGTH, 2)
                for index in range(2):
                    self._add(_Path(pair, INDEX, index, f"[{index}]"), value[index], NUMBER)
            elif key in optimizers.FREE_NUMBERS:
                self._add(item, value, NUMBER, None if key == "lr" else bool(value))
            else:
                self._queue.append((item, value))
        return node


def _handler(kind: type) -> Callable[[_Walk, _Path, Any], None]:
    if kinds.is_numpy(kind, "ndarray", "generic"):
        return _Walk._buffer
    if kinds.is_numpy(kind, "RandomState", "Generator"):
        return _Walk._generator
    for handled, handler in _HANDLERS:
        if issubclass(kind, handled):
            return handler
    hides_position = any(
        "__next__" in vars(b) and not kinds.is_written_in_python(b) for b in kind.__mro__
    )
    return _Walk._refuse if hides_position else _Walk._instance


_HANDLERS: tuple[tuple[Any, Callable[[_Walk, _Path, Any], None]], ...] = (
    (kinds.OPAQUE, _Walk._opaque),
    (kinds.COMPARABLE, _Walk._comparable),
    (logging.Logger, _Walk._logger),
    (torch.Tensor, _Walk._tensor),
    (dict, _Walk._mapping),
    ((tuple, list), _Walk._sequence),
    (types.FunctionType, _Walk._function),
    ((types.BuiltinFunctionType, types.MethodWrapperType), _Walk._builtin),
    (types.ModuleType, _Walk._module),
    (type, _Walk._class),
    (Wrapper, _Walk._wrapper),
    (tuple(kinds.PARTS), _Walk._parts),
    (tuple(kind for kind, _ in kinds.VIEWS), _Walk._view),
    ((torch.Generator, random.Random), _Walk._generator),
    (kinds.SEALED, _Walk._refuse),
)


def guard(root: tuple[Any, ...], labels: tuple[str, ...], reads: Reads) -> State:
    """Guards for all that `reads` can reach from `root`. Raises UnguardableError."""
    walk = _Walk(reads)
    walk.run(root, labels)
    return State(walk)
