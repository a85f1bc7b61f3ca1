"""Decides whether Keel's results are the CPU's."""

import math

import torch

from conformance.placement import Placement, leaves_of, read_back, seed_generators

# (rtol, atol). The absolute part grows with the typical size of the result.
TOLERANCES = {
    torch.float32: (2e-5, 1e-5),
    torch.float16: (2e-3, 1e-3),
    torch.bfloat16: (1.6e-2, 8e-3),
    torch.float64: (1e-6, 1e-6),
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


def _as_accurate(got, want, exact, wrong, dtype):
    """Whether Keel is about as near to the float64 result as the CPU is."""
    wrong = wrong & ~_close(got, exact.to(dtype).double(), dtype)
    cpu_error = (want - exact).abs().nan_to_num(0, 0, 0).max()
    return bool(((got - exact).abs()[wrong] <= 4 * cpu_error).all())


def _compare_values(got, want, where, dtype, exact):
    got, want = _as_numbers(got), _as_numbers(want)
    if torch.equal(got, want):
        return
    wrong = got != want
    if want.is_floating_point():
        dtype = max(want.dtype, dtype, key=lambda each: TOLERANCES.get(each, (0,)))
        got, want = got.double(), want.double()
        wrong = ~_close(got, want, dtype)
        if not wrong.any():
            return
        truth = exact()
        if truth is not None and _as_accurate(got, want, _as_numbers(truth).double(), wrong, dtype):
            return
    first = tuple(wrong.nonzero()[0].tolist())
    raise WrongResultError(
        f"{where}: {int(wrong.sum())} of {wrong.numel()} differ; at {list(first)} "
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


def compare(got, want, run, dtype):
    """`run(placement)` gave both. `dtype` is that of the inputs, which limits the precision."""
    exact_results = []

    def exact(i, like):
        if not exact_results:
            try:
                exact_results.extend(leaves_of(run(Placement("cpu", exact=True))))
            except (RuntimeError, TypeError, ValueError):
                return None
        fits = torch.is_tensor(like) and exact_results[i].shape == like.shape
        return exact_results[i] if fits else None

    for i, actual, expected in compare_structure(got, want):
        _compare_values(actual, expected, f"result {i}", dtype, lambda i=i, e=expected: exact(i, e))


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
