"""Rewrites a Vulkan compute shader as one of Keel's kernels, keeping its lines where they are.

Keel has no descriptors and a one-dimensional grid, which it may run in parts. So each use of a
buffer becomes a checked address, and the built-in coordinates become variables.
"""

import re
import struct
from collections.abc import Iterator

from torch_keel.shaders.interface import Interface, Parameter

_COORDINATES = {
    "gl_GlobalInvocationID": "uvec3",
    "gl_LocalInvocationID": "uvec3",
    "gl_WorkGroupID": "uvec3",
    "gl_NumWorkGroups": "uvec3",
    "gl_LocalInvocationIndex": "uint",
}
# Names that a shader might well use, and that codegen/glsl/prelude.glsl has taken.
_TAKEN = re.compile(
    r"main|run|args|push|Args|Push|Address|Divisor|quotient|peel|ceil_div|[biuf]\d+|bf16"
    r"|(load|store|round|decode|encode|pack|unpack)[24]?_\w+|(VALUE|LOAD|STORE)4?|SIZE|ROUND|ADVANCE"
    r"|PASTE|INF|NAN|THREAD|WORKGROUP_SIZE|SUBGROUP_SIZE|gl_WorkGroupSize"
)
_COOPERATIVE = re.compile(r"\b(barrier|shared|subgroup[A-Z]\w*)\b")
_SHARED_ARRAY = re.compile(r"\bshared\s+\w+\s+([^;]*);")
_DECLARATOR = re.compile(r"(\w+)\s*((?:\[[^\]]*\]\s*)+)")


def _renamed(word: str) -> str:
    return f"keel_user_{word}" if word in _COORDINATES or _TAKEN.fullmatch(word) else word


def _rename_all(code: str) -> str:
    return re.sub(r"\b[A-Za-z_]\w*", lambda word: _renamed(word[0]), code)


def _wrap_index(code: str, opening: int, before: str, after: str) -> tuple[str, int]:
    """Replace the brackets that start at `opening`. Also returns where the new text ends."""
    depth = 0
    for bracket in re.compile(r"[\[\]]").finditer(code, opening):
        depth += 1 if bracket[0] == "[" else -1
        if depth == 0:
            head = code[:opening] + before + code[opening + 1 : bracket.start()] + after
            return head + code[bracket.end() :], len(head)
    return code, len(code)  # the compiler reports it


def _check_buffer_uses(code: str, index: int, buffer: Parameter) -> str:
    name = r"(?<![\w.])" + r"[ \t]*\.[ \t]*".join(map(_renamed, buffer.label.split(".")))
    code = re.sub(rf"{name}[ \t]*\.[ \t]*length\(\s*\)", f"int(keel_count{index})", code)
    before, after = f"keel_Ref{index}(keel_index{index}(", ")).value"
    if "readonly" in buffer.qualifiers:
        # glslang lets a readonly reference be written to, but not the result of a comma.
        before, after = f"(0, {before}", f"{after})"
    # From the last, so that the earlier ones stay where they were found.
    for use in reversed([*re.finditer(rf"{name}[ \t]*(?=\[)", code)]):
        code, _ = _wrap_index(code, use.end(), before, after)
        code = code[: use.start()] + code[use.end() :]
    return code


def _check_shared_uses(code: str) -> str:
    arrays = [each for line in _SHARED_ARRAY.findall(code) for each in _DECLARATOR.findall(line)]
    for name, brackets in arrays:
        for use in reversed([*re.finditer(rf"(?<![\w.]){name}[ \t]*(?=\[)", code)]):
            if re.search(r"\bshared\b[^;]*$", code[: use.start()]):
                continue
            at = use.end()
            for dim in range(brackets.count("[")):
                if code.startswith("[", at):
                    size = f"{name}{'[0]' * dim}.length()"
                    code, at = _wrap_index(code, at, "[keel_shared_index(", f", {size})]")
    return code


class _Words:
    """Hands out the arguments that follow the addresses, in the order of Shader.__call__."""

    def __init__(self) -> None:
        self.count = 0

    def take(self, code: str = "I") -> str:
        word = f"args.words[{self.count}]"
        self.count += 1
        if struct.calcsize(code) == 8:
            return f"packUint2x32(uvec2({word}, {self.take()}))"
        return f"uintBitsToFloat({word})" if code == "f" else word

    def vector(self, kind: str, lanes: int, code: str = "I") -> str:
        return f"{kind}({', '.join(self.take(code) for _ in range(lanes))})"


def _declare_buffer(index: int, buffer: Parameter) -> str:
    size = struct.calcsize(buffer.component.code)
    qualifiers = " ".join(sorted(buffer.qualifiers & {"readonly", "coherent", "volatile"}))
    # The address is selected, not branched to: a driver may run the access where no lane takes it.
    return f"""
layout(buffer_reference, scalar, buffer_reference_align = {size})
{qualifiers} buffer keel_Ref{index} {{ {buffer.type} value; }};
uint keel_count{index};
Address keel_index{index}(int64_t i) {{
  const bool inside = uint64_t(i) < uint64_t(keel_count{index});
  if (!inside) report_bad_index(args.fault, i, int64_t(keel_count{index}));
  const Address element = args.buffers[{index}] + uint64_t(i) * {size * buffer.lanes};
  const Address sink = args.sink;
  return inside ? element : sink;
}}
Address keel_index{index}(int i) {{ return keel_index{index}(int64_t(i)); }}
Address keel_index{index}(uint i) {{ return keel_index{index}(int64_t(i)); }}
Address keel_index{index}(uint64_t i) {{ return keel_index{index}(int64_t(i)); }}"""


def _declare_numbers(numbers: list[Parameter]) -> Iterator[str]:
    for block in dict.fromkeys(number.block for number in numbers):
        members = "".join(f"{n.type} {n.name}; " for n in numbers if n.block == block)
        yield _rename_all(f"struct {{ {members}}} {block};" if block else members)


_SHARED_INDEX = """
int keel_shared_index(int i, int size) {
  const bool inside = uint(i) < uint(size);
  if (!inside) report_bad_index(args.fault, int64_t(i), int64_t(size));
  return inside ? i : 0;
}
int keel_shared_index(uint i, int size) { return keel_shared_index(int(i), size); }"""

_COORDINATE_SETUP = """
uvec3 keel_unflatten(uint n, uvec3 sizes) {
  return uvec3(n % sizes.x, n / sizes.x % sizes.y, n / sizes.x / sizes.y);
}
void keel_locate(uint group, uvec3 groups) {
  keel_user_gl_NumWorkGroups = groups;
  keel_user_gl_WorkGroupID = keel_unflatten(group, groups);
  keel_user_gl_LocalInvocationIndex = THREAD;
  keel_user_gl_LocalInvocationID = keel_unflatten(THREAD, keel_user_gl_WorkGroupSize);
  keel_user_gl_GlobalInvocationID =
      keel_user_gl_WorkGroupID * keel_user_gl_WorkGroupSize + keel_user_gl_LocalInvocationID;
}"""


def _entry(interface: Interface, words: _Words) -> Iterator[str]:
    yield "void run(uint keel_group) {"
    yield f"keel_locate(keel_group, {words.vector('uvec3', 3)});"
    yield f"const uvec3 keel_threads = {words.vector('uvec3', 3)};"
    for index in range(len(interface.buffers)):
        yield f"keel_count{index} = {words.take()};"
    for number in interface.numbers:
        value = words.vector(number.type, number.lanes, number.component.code)
        yield f"{_rename_all(number.label)} = {value};"
    # Threads that work together must all be there.
    if not _COOPERATIVE.search(interface.code):
        yield "if (any(greaterThanEqual(keel_user_gl_GlobalInvocationID, keel_threads))) return;"
    yield "keel_user_main();\n}"


def translate(interface: Interface, workgroup: tuple[int, ...]) -> str:
    code = _check_shared_uses(_rename_all(interface.code))
    for index, buffer in enumerate(interface.buffers):
        code = _check_buffer_uses(code, index, buffer)
    words = _Words()
    entry = list(_entry(interface, words))
    addresses = f"Address buffers[{len(interface.buffers)}]; Address sink; Address fault;"
    # Generated lines get numbers that no line of the user's has. The user's macros come last, so
    # that they change nothing else.
    return "\n".join(
        [
            "#line 1000000",
            f"struct Args {{ {addresses} uint words[{words.count}]; }};",
            '#include "codegen/glsl/arguments.glsl"',
            f"const uvec3 keel_user_gl_WorkGroupSize = uvec3{workgroup};",
            *(f"{kind} {_renamed(name)};" for name, kind in _COORDINATES.items()),
            *(_declare_buffer(index, buffer) for index, buffer in enumerate(interface.buffers)),
            *_declare_numbers(interface.numbers),
            _SHARED_INDEX,
            _COORDINATE_SETUP,
            "void keel_user_main();",
            *entry,
            "#line 1",
            code,
        ]
    )
