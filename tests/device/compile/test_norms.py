"""RMS norm that is written out becomes one operator, and norms keep no wide copy of their input."""

import pytest
import torch
import torch.nn.functional as F
from compiled import check, count_calls, kept_by, leaf, randn
from oracle import assert_as_close_as_eager

FUSED = "runs as one operator"


def normal(x, weight, dim=-1, power=2):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return weight * (wide * torch.rsqrt(wide.pow(power).mean(dim, True) + 1e-6)).to(x.dtype)


def outcome(function, tensors, device="keel", dtype=torch.float32):
    return [function(*(one.to(device, dtype) for one in tensors)).cpu()]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("weights", [(24,), (5, 1)])
def test_it_is_as_close_to_float64_as_eager(dtype, weights, caplog):
    compiled, tensors = torch.compile(normal), [torch.randn(5, 24), torch.randn(weights)]
    assert_as_close_as_eager(outcome, compiled, normal, tensors, dtype=dtype)
    assert FUSED in caplog.text
    calls = count_calls("aten::mul", compiled, *(one.to("keel", dtype) for one in tensors))
    assert calls == len(weights) - 1


@pytest.mark.parametrize("options", [{"dim": 0}, {"power": 4}], ids=str)
def test_other_norms_are_left_alone(options, caplog):
    check(lambda *operands: normal(*operands, **options), randn(5, 24), randn(24))
    assert FUSED not in caplog.text


@pytest.mark.parametrize(
    "norm",
    [lambda x, *affine: F.layer_norm(x, (8,), *affine), lambda x, *a: F.group_norm(x, 2, *a)],
    ids=["layer", "group"],
)
def test_autocasts_wide_copy_is_not_saved(norm):
    @torch.autocast("keel", torch.bfloat16)
    def model(x, matrix, weight, bias):
        return norm(x @ matrix, weight, bias)

    arguments = randn(4, 8, 64, 8).bfloat16(), randn(8, 8).bfloat16(), leaf(8), leaf(8)
    compiled = check(model, *arguments, tolerance=1e-4)
    assert kept_by(compiled, *arguments) <= kept_by(model, *arguments) - arguments[0].nbytes
