"""The running program's variables that hold tensors, and the lines that add to them."""

import ast
import linecache
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType

from torch import Tensor

from torch_keel.leaks.sites import LIBRARY_PREFIXES, Line

MOST_ATTRIBUTES = 3  # as in trainer.logger.history.losses
MOST_NESTING = 3
_ADDING_METHODS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault"}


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

    def adding_lines(self) -> list[Line]:
        """Statements such as `name.append(x)`, `name[key] = x` and `name += x`."""
        identifier = self.name.rpartition(".")[2]
        lines = set()
        for file in self.files:
            try:
                tree = ast.parse("".join(linecache.getlines(file)))
            except SyntaxError:  # edited since it was loaded
                continue
            for node in ast.walk(tree):
                if isinstance(node, ast.stmt | ast.Call) and _adds_to(node, identifier):
                    lines.add(Line(file, node.lineno))
        own = {line for line in lines if line.number in (self.local_lines or ())}
        return sorted(own or lines)


def _names(node: ast.AST) -> set[str]:
    return {
        part.id if isinstance(part, ast.Name) else part.attr
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute)
    }


def _adds_to(node: ast.AST, identifier: str) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=receiver, attr=method)):
            return method in _ADDING_METHODS and identifier in _names(receiver)
        case ast.AugAssign(target=target) | ast.Assign(targets=[ast.Subscript(value=target)]):
            return identifier in _names(target)
        case ast.Assign(targets=[target], value=value):
            return identifier in _names(target) & _names(value)
    return False


def _tensors_in(value: object, nesting: int = MOST_NESTING) -> Iterator[Tensor]:
    # By type, as isinstance() would run a proxy's code.
    if issubclass(type(value), Tensor):
        assert isinstance(value, Tensor)
        yield value
    elif nesting and issubclass(type(value), dict | list | tuple | set | deque):
        assert isinstance(value, Iterable)
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _tensors_in(item, nesting - 1)


def _attributes(value: object) -> dict[str, object]:
    if issubclass(type(value), type | ModuleType | FunctionType | Tensor):
        return {}
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def _files_of(kind: type) -> set[str]:
    methods = (member for member in vars(kind).values() if isinstance(member, FunctionType))
    return {method.__code__.co_filename for method in methods}


def scopes_of(frames: Iterable[FrameType]) -> Iterator[Scope]:
    """The locals and globals of the frames that run the user's code."""
    for frame in frames:
        code = frame.f_code
        if not code.co_filename.startswith(LIBRARY_PREFIXES):
            lines = {number for _, _, number in code.co_lines() if number}
            yield Scope(frame.f_locals, code.co_filename, lines)
            yield Scope(frame.f_globals, code.co_filename)


def variables_in(scopes: Iterable[Scope]) -> Iterator[Variable]:
    """Each object once, under its shortest name."""
    waiting = deque(
        (name, value, {scope.file}, scope.lines)
        for scope in scopes
        for name, value in list(scope.values.items())
    )
    seen = set()
    while waiting:
        name, value, files, lines = waiting.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if tensors := list(_tensors_in(value)):
            yield Variable(name, tensors, files, lines)
        if name.count(".") < MOST_ATTRIBUTES and (attributes := _attributes(value)):
            files = files | _files_of(type(value))
            waiting.extend((f"{name}.{key}", item, files, None) for key, item in attributes.items())
