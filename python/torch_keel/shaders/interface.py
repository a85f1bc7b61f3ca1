"""Reads what a Vulkan compute shader declares: its buffers, its numbers and its workgroup."""

import math
import re
from dataclasses import dataclass, field

import torch

from torch_keel.shaders.errors import ShaderError, error_at


@dataclass(frozen=True)
class Component:
    """A scalar type of GLSL."""

    name: str
    code: str  # for the struct module
    dtypes: tuple[torch.dtype, ...]  # the tensors that a buffer of it takes


_COMPONENTS = {
    prefix: Component(name, code, dtypes)
    for prefix, name, code, dtypes in [
        ("", "float", "f", (torch.float32,)),
        ("i", "int", "i", (torch.int32,)),
        ("u", "uint", "I", (torch.uint32, torch.int32)),
        ("b", "bool", "I", ()),
        ("i64", "int64_t", "q", (torch.int64,)),
        ("u64", "uint64_t", "Q", (torch.uint64, torch.int64)),
        ("f16", "float16_t", "e", (torch.float16,)),
        ("i16", "int16_t", "h", (torch.int16,)),
        ("u16", "uint16_t", "H", (torch.uint16, torch.int16, torch.bfloat16)),
        ("i8", "int8_t", "b", (torch.int8,)),
        ("u8", "uint8_t", "B", (torch.uint8, torch.bool)),
    ]
}
_TYPES = {each.name: (each, 1) for each in _COMPONENTS.values()} | {
    f"{prefix}vec{lanes}": (each, lanes)
    for prefix, each in _COMPONENTS.items()
    for lanes in (2, 3, 4)
}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_QUALIFIERS = r"(?:\b(?:layout\s*\([^;{}]*?\)|readonly|writeonly|restrict|coherent|volatile)\s*)*"
_BLOCK = re.compile(
    rf"({_QUALIFIERS}\b(buffer|uniform)\s+{_QUALIFIERS})\w+\s*\{{([^{{}}]*)\}}\s*(\w*)\s*;"
)
_WORKGROUP = re.compile(r"\blayout\s*\(([^;{}]*)\)\s*in\s*;")
_ARRAY = re.compile(rf"\s*({_QUALIFIERS})(\w+)\s+(\w+)\s*\[\s*\]\s*;\s*")
_NUMBERS = re.compile(rf"\s*{_QUALIFIERS}(\w+)\s+(\w+(?:\s*,\s*\w+)*)\s*")


@dataclass(frozen=True)
class Parameter:
    """A buffer's one array, or a member of a uniform block."""

    block: str  # the name through which the shader reaches it, if any
    name: str
    type: str
    qualifiers: frozenset[str] = frozenset()

    @property
    def component(self) -> Component:
        return _TYPES[self.type][0]

    @property
    def lanes(self) -> int:
        return _TYPES[self.type][1]

    @property
    def label(self) -> str:
        return f"{self.block}.{self.name}" if self.block else self.name


@dataclass
class Interface:
    """`code` is the source without comments or these declarations, on the same lines."""

    code: str = ""
    buffers: list[Parameter] = field(default_factory=list)
    numbers: list[Parameter] = field(default_factory=list)
    workgroup: tuple[int, ...] | None = None


def _blank(match: re.Match[str]) -> str:
    return " " + "\n" * match[0].count("\n")


class _Reader:
    def __init__(self, source: str) -> None:
        self.source = source
        self.interface = Interface()
        self.bindings: dict[int, Parameter] = {}
        self.code = _COMMENT.sub(_blank, source)
        defined = re.findall(r"(?m)^[ \t]*#\s*define\s+(\w+)[ \t]+(\w+)[ \t\r]*$", self.code)
        names = [name for name, _ in defined]
        self.macros = {name: word for name, word in defined if names.count(name) == 1}

    def error(self, where: re.Match[str], problem: str) -> ShaderError:
        return error_at(self.source, where.string.count("\n", 0, where.start()) + 1, problem)

    def type(self, where: re.Match[str], word: str) -> str:
        word = self.macros.get(word, word)
        if word not in _TYPES:
            known = ", ".join(each.name for each in _COMPONENTS.values())
            raise self.error(where, f"'{word}' is not one of {known}, or a vector of them")
        return word

    def setting(self, where: re.Match[str], layout: str, name: str, default: int) -> int:
        given = re.search(rf"\b{name}\s*=\s*([^,)]*)", layout)
        if given is None:
            return default
        value = self.macros.get(given[1].strip(), given[1].strip()).rstrip("uU")
        if not value.isdecimal():
            raise self.error(where, f"{name} must be a number, or a macro for one")
        return int(value)

    def buffer(self, match: re.Match[str]) -> None:
        head, _, members, block = match.groups()
        array = _ARRAY.fullmatch(members)
        if array is None:
            raise self.error(match, "a buffer holds one array, as in `buffer X { float x[]; };`")
        words = frozenset(re.findall(r"\w+", head + array[1]))
        buffer = Parameter(block, array[3], self.type(match, array[2]), words)
        if not buffer.component.dtypes:
            raise self.error(match, "a tensor of bools is an array of uint8_t")
        if buffer.lanes == 3 and "scalar" not in words:
            raise self.error(match, "a tensor has no padding, so vectors of 3 need layout(scalar)")
        binding = self.setting(match, head, "binding", max(self.bindings, default=-1) + 1)
        if self.bindings.setdefault(binding, buffer) is not buffer:
            raise self.error(match, f"two buffers have binding {binding}")

    def uniform(self, match: re.Match[str]) -> None:
        for member in filter(str.strip, match[3].split(";")):
            declared = _NUMBERS.fullmatch(member)
            if declared is None:
                raise self.error(match, f"'{member.strip()}' is not a number or a vector")
            for name in declared[2].split(","):
                number = Parameter(match[4], name.strip(), self.type(match, declared[1]))
                if number.component.code not in "fiIqQ":
                    raise self.error(match, f"'{number.name}' must have 32 or 64 bits")
                self.interface.numbers.append(number)

    def check_unconditional(self, where: re.Match[str]) -> None:
        before = re.findall(r"#\s*(if|endif)", where.string[: where.start()])
        if before.count("if") > before.count("endif"):
            raise self.error(where, "this declaration cannot be inside #if")

    def check_not_hidden(self, name: str) -> None:
        """Uses of a buffer are found by its name, so nothing else with an index may have it."""
        variable = rf"(?:\w*(?:vec|mat)\d\w*|\b(?:float|u?int|bool)(?=\s+{name}\s*\[))\s+{name}\b"
        parameter = rf"#\s*define\s+\w+\([^)]*\b{name}\b[^)]*\).*\b{name}\s*\["
        if hiding := re.search(f"{variable}|{parameter}", self.interface.code):
            raise self.error(hiding, f"'{name}' hides a buffer, and needs another name")

    def block(self, match: re.Match[str]) -> str:
        self.check_unconditional(match)
        (self.buffer if match[2] == "buffer" else self.uniform)(match)
        return _blank(match)

    def workgroup(self, match: re.Match[str]) -> str:
        self.check_unconditional(match)
        sizes = tuple(self.setting(match, match[1], f"local_size_{axis}", 1) for axis in "xyz")
        if "_id" in match[1] or math.prod(sizes) == 0:
            raise self.error(match, "the local sizes must be positive numbers")
        self.interface.workgroup = sizes
        return _blank(match)

    def read(self) -> Interface:
        if unchecked := re.search(r"\bbuffer_reference\b|#\s*include", self.code):
            raise self.error(unchecked, f"{unchecked[0]} is not supported")
        code = _WORKGROUP.sub(self.workgroup, _BLOCK.sub(self.block, self.code))
        self.interface.code = re.sub(r"#\s*version.*", "", code)
        self.interface.buffers = [self.bindings[binding] for binding in sorted(self.bindings)]
        for buffer in self.interface.buffers:
            if not buffer.block:
                self.check_not_hidden(buffer.name)
        return self.interface


def read_interface(source: str) -> Interface:
    return _Reader(source).read()
