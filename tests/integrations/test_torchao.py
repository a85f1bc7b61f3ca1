"""torchao's quantized weights."""

import copy

import pytest
import torch
import torch_keel  # noqa: F401
from oracle import assert_matches
from torchao import quantization
from torchao.dtypes.nf4tensor import linear_nf4, to_nf4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nf4_tensors_follow_the_cpu(dtype):
    torch.manual_seed(0)
    weight, values = to_nf4((torch.randn(128, 128) / 11).to(dtype)), torch.randn(20, 128).to(dtype)

    def outcome(linear, device):
        x, moved = values.to(device, copy=True).requires_grad_(), weight.to(device)
        result = linear(x, moved)
        return result, torch.autograd.grad(result, x, values.to(device)), moved.to(dtype)

    want = outcome(linear_nf4, "cpu")
    assert_matches(outcome(linear_nf4, "keel"), want)
    assert_matches(outcome(torch.compile(linear_nf4, fullgraph=True), "keel"), want)


@pytest.mark.parametrize(
    ("config", "error"),
    [
        (quantization.Int4WeightOnlyConfig(group_size=32, version=1), 0.1),
        (quantization.Int8WeightOnlyConfig(), 0.01),
        (quantization.Int8DynamicActivationInt8WeightConfig(), 0.02),
    ],
    ids=["int4", "int8", "int8 activations"],
)
def test_a_quantized_layer_is_as_near_as_its_bits_allow(config, error):
    torch.manual_seed(0)
    layer = torch.nn.Linear(1024, 64, dtype=torch.bfloat16, device="keel")
    quantized, before = copy.deepcopy(layer), torch.keel.stats()["cpu_fallbacks"]
    quantization.quantize_(quantized, config)
    for rows in (1, 20):
        x = torch.randn(rows, 1024, dtype=torch.bfloat16, device="keel")
        assert 0 < (quantized(x) - layer(x)).norm() < error * layer(x).norm()
    assert torch.keel.stats()["cpu_fallbacks"] == before
