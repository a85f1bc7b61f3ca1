"""Decides whether Keel's results are the CPU's."""

import math
from contextlib import nullcontext

import torch

from conformance.placement import Placement, leaves_of, read_back, seed_generators
from conformance.true_values import TrueValues

# (rtol, atol). The absolute part grows with the typical size of the result.
TOLERANCES = {
    torch.float32: (2e-5, 1e-5),
    torch.float16: (2e-3, 1e-3),
    torch.bfloat16: (1.6e-2, 8e-3),
    torch.float64: (1e-10, 1e-10),
}
REPEATS = 16


class WrongResultError(AssertionError):
    """Keel returned something else than the CPU, or accepted what the CPU refuses."""


def _as_numbers(value):
    tensor = value.detach().cpu() if torch.is_tensor(value) else torch.tensor(value)
    tensor = tensor.to_dense().resolve_conj().resolve_neg()
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _close(got, want, dtype):
    rtol, atol = TOLERANCES[dtype]
    sizes = want[want.isfinite()].abs()
    scale = max(1.0, sizes.median().item()) if sizes.numel() else 1.0
    return torch.isclose(got, want, rtol=rtol, atol=atol * scale, equal_nan=True)


class _References:
    """Further runs of a trial on the CPU, each made when it is first needed."""

    def __init__(self, run, want, nudged_runs, dtype):
        self._run = run
        self._refines = dtype == torch.float64
        self._nudges = range(nudged_runs)
        self._results = {(False, None): leaves_of(want)}

    def result(self, i, exact, nudge=None):
        """Result `i` in float64, or None if the CPU refuses this run."""
        if (exact, nudge) not in self._results:
            try:
                with TrueValues() if exact and self._refines else nullcontext():
                    results = leaves_of(self._run(Placement("cpu", exact, nudge)))
            except (RuntimeError, TypeError, ValueError):
                results = None
            self._results[exact, nudge] = results
        results = self._results[exact, nudge]
        return None if results is None else _as_numbers(results[i]).double()

    def cpu_errors(self, i):
        """The CPU's worst error on the sample, and then on others that differ in the last bit."""
        for nudge in (None, *self._nudges):
            rounded, exact = (self.result(i, exact, nudge) for exact in (False, True))
            if rounded is not None and exact is not None and rounded.shape == exact.shape:
                yield (rounded - exact).abs().nan_to_num(0, 0, 0).max()


def _as_accurate(got, wrong, dtype, references, i):
    """Whether Keel is about as near to the float64 result as the CPU is."""
    exact = references.result(i, exact=True)
    if exact is None or exact.shape != got.shape:
        return False
    wrong = wrong & ~_close(got, exact.to(dtype).double(), dtype)
    errors = (got - exact).abs()[wrong]
    return any((errors <= 4 * cpu_error).all() for cpu_error in references.cpu_errors(i))


def _compare_values(got, want, dtype, references, i):
    got, want = _as_numbers(got), _as_numbers(want)
    if torch.equal(got, want):
        return
    wrong = got != want
    if want.is_floating_point():
        dtype = max(want.dtype, dtype, key=lambda each: TOLERANCES.get(each, (0,)))
        got, want = got.double(), want.double()
        wrong = ~_close(got, want, dtype)
        if not wrong.any() or _as_accurate(got, wrong, dtype, references, i):
            return
    first = tuple(wrong.nonzero()[0].tolist())
    raise WrongResultError(
        f"result {i}: {int(wrong.sum())} of {wrong.numel()} differ; at {list(first)} "
        f"Keel has {got[first].item()} and the CPU {want[first].item()}"
    )


def _describe(value):
    if torch.is_tensor(value):
        return f"{value.dtype}{list(value.shape)}"
    return type(value).__name__ if isinstance(value, (float, complex)) else repr(value)


def compare_structure(got, want):
    """Return the pairs of results that have values to compare."""
    got, want = leaves_of(got), leaves_of(want)
    described = [[_describe(leaf) for leaf in side] for side in (got, want)]
    if described[0] != described[1]:
        raise WrongResultError(f"Keel gives {described[0]} and the CPU {described[1]}")
    return [
        (i, *pair)
        for i, pair in enumerate(zip(got, want, strict=True))
        if isinstance(pair[1], (torch.Tensor, float, complex))
    ]


def compare(got, want, run, dtype, nudged_runs=0):
    """`run(placement)` gave both. `dtype` is that of the inputs, which limits the precision."""
    references = _References(run, want, nudged_runs, dtype)
    for i, actual, expected in compare_structure(got, want):
        _compare_values(actual, expected, dtype, references, i)


def _moments(draws):
    """Two bounded statistics of each draw, so that heavy tails do no harm."""
    angles = _as_numbers(torch.stack(draws)).double().reshape(len(draws), -1).atan().nan_to_num(9)
    return torch.stack([angles.mean(1), angles.square().mean(1)])


def compare_distributions(run):
    """A random result must repeat with its seed, and be distributed as the CPU's is."""
    draws = {}
    for device in ("cpu", "keel"):
        seed_generators(1)
        draws[device] = [leaves_of(run(Placement(device))) for _ in range(REPEATS)]
    seed_generators(1)
    draws["keel"], again = read_back((draws["keel"], leaves_of(run(Placement("keel")))))
    for i, first, expected in compare_structure(draws["keel"][0], draws["cpu"][0]):
        if not torch.is_tensor(expected) or expected.numel() == 0:
            continue
        if not torch.equal(_as_numbers(first).nan_to_num(), _as_numbers(again[i]).nan_to_num()):
            raise WrongResultError(f"result {i}: the same seed gave other values")
        got, want = (_moments([draw[i] for draw in draws[device]]) for device in ("keel", "cpu"))
        spread = (got.var(1) + want.var(1)).sqrt() / math.sqrt(REPEATS)
        rounding = 4 * TOLERANCES.get(expected.dtype, (0, 1e-9))[1]
        if ((got.mean(1) - want.mean(1)).abs() > 7 * spread + rounding).any():
            raise WrongResultError(
                f"result {i}: Keel's moments are {got.mean(1).tolist()} "
                f"and the CPU's {want.mean(1).tolist()}"
            )
