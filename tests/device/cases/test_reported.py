"""Runs each case of reported.py and breadth.py on Keel, with the CPU as the reference."""

import pytest
import torch
from cases import breadth, reported
from oracle import assert_matches
from torch.utils._pytree import tree_leaves

TOLERANCES = {  # (rtol, atol)
    torch.float16: (2e-3, 1e-4),
    torch.bfloat16: (1.6e-2, 1e-3),
    torch.float32: (1e-4, 1e-5),
    torch.float64: (1e-7, 1e-7),
}
CASES = {
    name: case
    for name, case in (vars(reported) | vars(breadth)).items()
    if name.startswith("case_")
}


@pytest.mark.parametrize("name", CASES)
def test_reported(name):
    case = CASES[name]
    results = {}
    for device in ("cpu", "keel"):
        torch.manual_seed(0)
        results[device] = tree_leaves(case(device))
    assert results["cpu"]
    for got, want in zip(results["keel"], results["cpu"], strict=True):
        default = TOLERANCES.get(getattr(want, "dtype", None))
        assert_matches(got, want, getattr(case, "tolerance", default))
