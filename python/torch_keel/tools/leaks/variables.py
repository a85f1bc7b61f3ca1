"""The running program's variables that hold tensors."""

import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

from torch_keel._user_code import is_users
from torch_keel.tools.leaks.sites import Block, Line, blocks_of
from torch_keel.tools.leaks.statements import lines_that_add_to

MOST_ATTRIBUTES = 6  # trainer.logger.history.losses has three
MOST_NESTING = 4
_CONTAINERS = (dict, list, tuple, set, deque)


@dataclass
class Scope:
    values: Mapping[str, object]
    file: str
    lines: set[int] | None = None  # of the function, if these are its locals


@dataclass
class Variable:
    name: str  # such as "self.losses"
    tensors: list[Tensor]
    files: set[str]  # where the code that adds to it may be
    local_lines: set[int] | None  # for a function's own variable, that function's lines
    is_bounded: bool = False

    @cached_property
    def blocks(self) -> set[Block]:
        return blocks_of(self.tensors)

    @cached_property
    def adding_lines(self) -> list[Line]:
        found = lines_that_add_to(self.name, self.files)
        if self.local_lines is None:
            return found
        return [line for line in found if line.number in self.local_lines]


def _is_users(module: object) -> bool:
    members = vars(module) if issubclass(type(module), ModuleType) else {}
    if isinstance(file := members.get("__file__"), str):
        return is_users(file)
    # Code that is typed in has no file.
    return members.get("__name__") not in sys.builtin_module_names


def _attributes(value: Any) -> dict[str, object]:
    """Tests are by type, and reads are raw, so that none of a proxy's code runs."""
    kind = type(value)
    if issubclass(kind, type | ModuleType):
        module = sys.modules.get(value.__module__) if issubclass(kind, type) else value
        members = list(vars(value).items()) if _is_users(module) else ()
        return {name: item for name, item in members if not name.startswith("__")}
    found: dict[str, Any] = {}
    with suppress(Exception):  # a class may define its own
        found |= object.__getattribute__(value, "__dict__")
    for base in kind.__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = member.__get__(value)
    if issubclass(kind, nn.Module):
        for table in ("_parameters", "_buffers", "_modules"):
            found |= found.pop(table, {})
    return found


def _items_of(value: Any) -> list[Any]:
    if issubclass(type(value), dict):
        return list(dict.values(value))
    base: Any = next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None)
    return list(base.__iter__(value) if base else _attributes(value).values())


def _files_of(value: Any) -> set[str]:
    """Where the user's code for this object is."""
    kind = value if issubclass(type(value), type) else type(value)
    members = (member for base in kind.__mro__ for member in vars(base).values())
    files = {one.__code__.co_filename for one in members if type(one) is FunctionType}
    if type(value) is ModuleType:
        files.add(vars(value).get("__file__") or "")
    return {file for file in files if is_users(file)}


def _lines_of(code: CodeType) -> set[int]:
    """With those of the functions inside it."""
    inner = (_lines_of(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {number for _, _, number in code.co_lines() if number}.union(*inner)


def _closure_of(function: FunctionType) -> Scope:
    code, values = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            values[name] = cell.cell_contents
    return Scope(values, code.co_filename, _lines_of(code))


def scopes_of(frames: Iterable[FrameType]) -> Iterator[Scope]:
    """The locals and globals of the frames that run the user's code."""
    for frame in frames:
        code = frame.f_code
        if is_users(code.co_filename):
            yield Scope(frame.f_locals, code.co_filename, _lines_of(code))
            yield Scope(frame.f_globals, code.co_filename)


class _Search:
    """Breadth first, so that each object is met once, under its shortest name."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Variable, Any]] = deque()
        self._seen: dict[int, object] = {}  # keeps them alive, and so their ids apart

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def add(self, scope: Scope) -> None:
        for name, value in list(scope.values.items()):
            if self._is_new(value):
                self._waiting.append((Variable(name, [], {scope.file}, scope.lines), value))

    def _tensors_in(self, value: Any, nesting: int) -> Iterator[Tensor]:
        """What is in a container has no name of its own, so its objects' tensors count too."""
        if issubclass(type(value), Tensor):
            yield value
        elif nesting and not issubclass(type(value), type | ModuleType | FunctionType | nn.Module):
            for item in _items_of(value):
                if issubclass(type(item), Tensor) or (gc.is_tracked(item) and self._is_new(item)):
                    yield from self._tensors_in(item, nesting - 1)

    def _follow(self, variable: Variable, value: Any) -> None:
        if type(value) is MethodType:
            value = value.__self__
        if type(value) is FunctionType:
            if is_users(value.__code__.co_filename):
                self.add(_closure_of(value))
        elif variable.name.count(".") < MOST_ATTRIBUTES and (members := _attributes(value)):
            files = variable.files | _files_of(value)
            for key, item in members.items():
                if self._is_new(item):
                    self._waiting.append(
                        (Variable(f"{variable.name}.{key}", [], files, None), item)
                    )

    def run(self) -> Iterator[Variable]:
        containers = []
        while self._waiting:
            variable, value = self._waiting.popleft()
            if issubclass(type(value), (Tensor, *_CONTAINERS)):
                containers.append((variable, value))
            else:
                self._follow(variable, value)
        for variable, value in containers:
            variable.tensors = list(self._tensors_in(value, MOST_NESTING))
            variable.is_bounded = type(value) is deque and value.maxlen is not None
            if variable.tensors:
                yield variable


def variables_in(scopes: Iterable[Scope]) -> Iterator[Variable]:
    search = _Search()
    for scope in scopes:
        search.add(scope)
    return search.run()
