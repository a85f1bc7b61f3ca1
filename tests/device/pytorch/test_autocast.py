import pytest
import torch
import torch.nn.functional as F


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_each_policy(dtype):
    x = torch.rand(4, 4).to("keel").requires_grad_()
    with torch.autocast("keel", dtype=dtype):
        low = F.linear(x, x)
        wide = [low.exp(), low.softmax(0), low.sum(), torch.addcmul(low, low, x)]
        untouched = low.relu()
    assert low.dtype == untouched.dtype == dtype
    assert {result.dtype for result in wide} == {torch.float32}
    wide[2].backward()
    assert x.grad.dtype == torch.float32


def test_the_default_type_is_float16():
    with torch.autocast("keel"):
        assert torch.get_autocast_dtype("keel") == torch.float16
        assert torch.ones(2).to("keel").dtype == torch.float32


def test_binary_cross_entropy_is_refused_as_on_cuda():
    x = torch.full((3,), 0.5, device="keel")
    with torch.autocast("keel"), pytest.raises(RuntimeError, match="unsafe to autocast"):
        F.binary_cross_entropy(x, x)
