"""Runs each case of reported.py on Keel, with the CPU as the reference."""

import pytest
import torch
from cases import reported
from oracle import assert_matches
from torch.utils._pytree import tree_leaves

TOLERANCES = {  # (rtol, atol)
    torch.float16: (2e-3, 1e-4),
    torch.bfloat16: (1.6e-2, 1e-3),
    torch.float32: (1e-4, 1e-5),
    torch.float64: (1e-7, 1e-7),
}


@pytest.mark.parametrize("name", [name for name in vars(reported) if name.startswith("case_")])
def test_reported(name):
    case = getattr(reported, name)
    results = {}
    for device in ("cpu", "keel"):
        torch.manual_seed(0)
        results[device] = tree_leaves(case(device))
    assert results["cpu"]
    for got, want in zip(results["keel"], results["cpu"], strict=True):
        default = TOLERANCES.get(getattr(want, "dtype", None))
        assert_matches(got, want, getattr(case, "tolerance", default))
