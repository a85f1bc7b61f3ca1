"""Checks a call's arguments against the shader's declarations, and records the kernel."""

import math
import re
import struct
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_keel import _C
from torch_keel.shaders.errors import error_at, first_error
from torch_keel.shaders.interface import Parameter, read_interface
from torch_keel.shaders.translation import translate

Grid = int | Sequence[int]

_DEFAULT_WORKGROUP = (64, 1, 1)
_MOST_KERNELS = 16
# Without better knowledge, for deciding how much work goes into one submission.
_FLOPS_PER_THREAD = 100


def _three_sizes(name: str, grid: Grid, least: int) -> tuple[int, ...]:
    sizes = tuple(grid) if isinstance(grid, Sequence) else (grid,)
    if not 1 <= len(sizes) <= 3 or not all(isinstance(size, int) for size in sizes):
        raise TypeError(f"keel: {name} must be one, two or three integers, not {grid!r}")
    if not all(least <= size < 2**31 for size in sizes):
        raise ValueError(f"keel: {name} must lie between {least} and 2**31 - 1, but is {grid!r}")
    return (*sizes, 1, 1)[:3]


def _length(buffer: Parameter, tensor: Any, first: Tensor) -> int:
    """How many elements the shader sees."""
    what = f"keel: the shader's buffer '{buffer.label}'"
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{what} needs a tensor, not {type(tensor).__name__}")
    if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
        raise TypeError(
            f"{what} needs a plain tensor, not a {type(tensor).__name__}. To be traced, a shader "
            "must be called inside a torch.library.custom_op."
        )
    if tensor.device.type != "keel" or tensor.device != first.device:
        expected = first.device if first.device.type == "keel" else "keel"
        raise RuntimeError(f"{what} must be on {expected}, but is on {tensor.device}")
    if tensor.dtype not in buffer.component.dtypes:
        accepted = " or ".join(map(str, buffer.component.dtypes))
        raise TypeError(f"{what} holds {buffer.type}, so it needs {accepted}, not {tensor.dtype}")
    if not tensor.is_contiguous() or tensor.is_neg():
        raise ValueError(f"{what} must be contiguous, but has the strides {tensor.stride()}")
    length, rest = divmod(tensor.numel(), buffer.lanes)
    if rest or length >= 2**31:
        raise ValueError(
            f"{what} needs a whole number of {buffer.type}, below 2**31, but has {tensor.numel()} "
            "elements"
        )
    return length


def _pack(number: Parameter, value: Any) -> bytes:
    what = f"keel: the shader's {number.type} '{number.label}'"
    lanes = tuple(value) if isinstance(value, Sequence) else (value,)
    kinds = (int, float) if number.component.code == "f" else int
    if len(lanes) != number.lanes or not all(isinstance(lane, kinds) for lane in lanes):
        raise TypeError(f"{what} cannot take a {type(value).__name__}: {value!r}")
    try:
        return struct.pack(f"={number.lanes}{number.component.code}", *lanes)
    except (struct.error, OverflowError):
        raise ValueError(f"{what} cannot hold {value!r}") from None


class Shader:
    """What compile_shader() returns."""

    def __init__(self, source: str, name: str) -> None:
        self._source, self._name = source, name
        self._interface = read_interface(source)
        if not self._interface.buffers or not re.search(r"\bmain\s*\(", self._interface.code):
            raise error_at(source, None, "it needs at least one buffer, and `void main()`")
        self._written = ["readonly" not in each.qualifiers for each in self._interface.buffers]
        self._workgroup = self._interface.workgroup or _DEFAULT_WORKGROUP
        self._kernels: dict[tuple[int, tuple[int, ...]], _C.UserKernel] = {}
        self._kernel(torch.accelerator.current_device_index(), self._workgroup)

    def __repr__(self) -> str:
        return f"<keel shader {self._signature()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Shader, (self._source, self._name)

    def _signature(self) -> str:
        buffers = [f"{each.type} {each.label}[]" for each in self._interface.buffers]
        numbers = [f"{each.type} {each.label}" for each in self._interface.numbers]
        return f"{self._name}({', '.join(buffers + numbers)})"

    def _kernel(self, device: int, workgroup: tuple[int, ...]) -> _C.UserKernel:
        kernel = self._kernels.get((device, workgroup))
        if kernel is None:
            threads, most = math.prod(workgroup), _C.capabilities(device)["max_workgroup_size"]
            if threads > most:
                raise ValueError(f"keel: a group of {threads} threads exceeds the device's {most}")
            kernel = _C.UserKernel(self._name, translate(self._interface, workgroup), threads)
            if log := kernel.diagnose(device):
                raise first_error(self._source, log)
            if len(self._kernels) >= _MOST_KERNELS:
                self._kernels.clear()
            self._kernels[device, workgroup] = kernel
        return kernel

    def __call__(
        self,
        *arguments: Any,
        threads: Grid | None = None,
        group_size: Grid | None = None,
        flops: float | None = None,
    ) -> None:
        """Run `main` on a tensor for each buffer, by binding, and then each uniform's value.

        `threads` is the grid, by default one for each element of the first buffer. `group_size`
        overrides the shader's local size. `flops`, the whole grid's work, lets Keel run a long
        kernel in parts that no watchdog stops.
        """
        run = torch.compiler.disable(self._run) if torch.compiler.is_compiling() else self._run
        run(arguments, threads, group_size, flops)

    def _run(
        self, arguments: Any, threads: Grid | None, group_size: Grid | None, flops: float | None
    ) -> None:
        buffers, numbers = self._interface.buffers, self._interface.numbers
        if len(arguments) != len(buffers) + len(numbers):
            raise TypeError(
                f"keel: {self._signature()} takes {len(buffers) + len(numbers)} arguments, but was "
                f"given {len(arguments)}"
            )
        tensors, values = arguments[: len(buffers)], arguments[len(buffers) :]
        lengths = [_length(*pair, tensors[0]) for pair in zip(buffers, tensors, strict=True)]
        grid = _three_sizes("threads", lengths[0] if threads is None else threads, 0)
        group = self._workgroup if group_size is None else _three_sizes("group_size", group_size, 1)
        groups = [-(-size // step) for size, step in zip(grid, group, strict=True)]
        if math.prod(groups) >= 2**32:
            raise ValueError(f"keel: threads={threads} makes more than 2**32 - 1 groups")
        work = _FLOPS_PER_THREAD * math.prod(grid) if flops is None else flops
        if not 0 <= work < math.inf:
            raise ValueError(f"keel: flops must be finite and not negative, but is {flops}")
        words = struct.pack(f"={6 + len(lengths)}I", *groups, *grid, *lengths)
        words += b"".join(map(_pack, numbers, values))
        kernel = self._kernel(tensors[0].device.index, group)
        kernel.launch(tensors, self._written, words, math.prod(groups), work)
        torch.autograd.graph.increment_version(
            [tensor for tensor, written in zip(tensors, self._written, strict=True) if written]
        )
