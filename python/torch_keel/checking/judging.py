"""Decides whether a difference from the CPU is a fault or only rounding."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from torch_keel.checking.calls import Call
from torch_keel.checking.references import run_on_cpu

# (the relative error that always passes, the relative noise that inputs may be thought to have)
_ALLOWANCES = {
    torch.float64: (1e-9, 0.0),
    torch.float32: (1e-4, 2**-17),
    torch.float16: (2e-3, 2**-10),
    torch.bfloat16: (1.6e-2, 2**-7),
    torch.complex128: (1e-9, 0.0),
    torch.complex64: (1e-4, 0.0),
}
_NOISY_RUNS = 4
_NARROW = (torch.float32, torch.float16, torch.bfloat16)

Outcomes = dict[str, Any]


def copy_with_layout(tensor: Tensor, device: str) -> Tensor:
    """A copy with the same strides and alignment. It moves bytes, and so trusts no kernel."""
    if tensor.numel() == 0:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
    offset = int(tensor.storage_offset())
    lead = offset % 16
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    span = tensor.detach().as_strided([lead + last + 1], [1], offset - lead)
    return span.to(device, copy=True).as_strided(tensor.shape, tensor.stride(), lead)


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _typical(magnitudes: Tensor) -> Tensor:
    """The mean, but at most a few medians, so that a mask's huge values excuse nothing."""
    finite = magnitudes[magnitudes.isfinite() & (magnitudes > 0)]
    if finite.numel() == 0:
        return magnitudes.new_zeros(())
    return finite.mean().minimum(16 * finite.median())


def _mismatches(got: Tensor, want: Tensor, leeway: Tensor | float = 0.0) -> Tensor:
    same = (got == want.to(got.dtype)) | (got.isnan() & want.isnan())
    if got.dtype not in _ALLOWANCES or same.all():
        return ~same
    size = _wide(want).abs()
    bound = _ALLOWANCES[got.dtype][0] * (size + _typical(size)) + leeway
    # Devices may flush denormals, and those of fp16 are coarse.
    bound += max(torch.finfo(got.dtype).tiny * torch.finfo(got.dtype).eps, 2.0**-126)
    return ~(same | (((_wide(got) - _wide(want)).abs() <= bound) & want.isfinite()))


class Judge:
    """Compares with the CPU in the call's own types first. An element that differs there may still
    agree with float64, to within what the rounding of the inputs would do to it."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._rng = torch.Generator().manual_seed(0)

    def _run(self, convert: Callable[[Any], Any]) -> Outcomes | None:
        call = self._call.map(convert)
        try:
            return call.outcomes(run_on_cpu(call))
        except RuntimeError:  # no kernel, or none for these types
            return None

    def _widen(self, leaf: Any, noisy: bool = False) -> Any:
        if isinstance(leaf, torch.dtype):
            return torch.float64 if leaf in _NARROW else leaf
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.dtype not in _NARROW:
            return leaf.clone()
        if not noisy:
            return leaf.double()
        noise = torch.randn(leaf.shape, generator=self._rng, dtype=torch.float64, device="cpu")
        return leaf.double() * (1 + _ALLOWANCES[leaf.dtype][1] * noise)

    @cached_property
    def _narrow(self) -> Outcomes | None:
        return self._run(lambda x: copy_with_layout(x, "cpu") if isinstance(x, Tensor) else x)

    @cached_property
    def _exact(self) -> Outcomes | None:
        return self._run(self._widen)

    @cached_property
    def _noisy(self) -> list[Outcomes | None]:
        return [self._run(lambda x: self._widen(x, noisy=True)) for _ in range(_NOISY_RUNS)]

    def expected(self) -> Outcomes | None:
        """None if the CPU cannot run the call."""
        return self._exact if self._narrow is None else self._narrow

    def _sensitivity(self, label: str, exact: Tensor) -> Tensor:
        moved = torch.zeros_like(exact).abs()
        for run in self._noisy:
            if run and run[label].shape == exact.shape:
                moved = moved.maximum((run[label] - exact).abs().nan_to_num(0, 0))
        # An element that happened to move little gets the share of the others.
        return moved + moved.mean().minimum(_typical(moved))

    def objection(self, label: str, got: Any, want: Any) -> str | None:
        """How `got` is wrong, if it is."""
        if not isinstance(got, Tensor):
            same = got == want or (got != got and want != want)
            return None if same else f"Keel gives {got!r} and the CPU {want!r}"
        if got.shape != want.shape:
            return f"its shape is {tuple(got.shape)}, and on the CPU {tuple(want.shape)}"
        if got.dtype != want.dtype and not (got.is_floating_point() and want.is_floating_point()):
            return f"its type is {got.dtype}, and on the CPU {want.dtype}"
        wrong = _mismatches(got, want)
        if wrong.any() and got.dtype in _NARROW and self._exact:
            exact = _wide(self._exact[label])
            if exact.shape == got.shape:
                wrong &= _mismatches(got, exact, self._sensitivity(label, exact))
        return _report(got, want, wrong) if wrong.any() else None


def _report(got: Tensor, want: Tensor, wrong: Tensor) -> str:
    errors = (_wide(got) - _wide(want)).abs().nan_to_num(torch.inf, torch.inf)
    index = tuple(int(i) for i in torch.unravel_index(errors.where(wrong, -1).argmax(), got.shape))
    return (
        f"{int(wrong.sum())} of {got.numel()} elements are wrong. The largest error is "
        f"{errors[index].item():.3g}, at {list(index)}, where Keel gives {got[index].item()} and "
        f"the CPU {want[index].item()}"
    )
