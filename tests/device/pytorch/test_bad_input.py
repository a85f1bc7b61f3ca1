"""Each mistake raises what PyTorch raises, and the device works afterwards."""

import pytest
import torch
import torch.nn.functional as F


@pytest.fixture(autouse=True)
def works_afterwards():
    yield
    assert (torch.ones(3, device="keel") * 2).sum().item() == 6


MISTAKES = {
    "add shapes": lambda x: x + x.t(),
    "mm shapes": lambda x: x @ x,
    "mm dtypes": lambda x: x @ x.t().half(),
    "in-place cast": lambda x: x.long().add_(x),
    "dimension": lambda x: x.sum(2),
    "view": lambda x: x.view(4),
    "item": lambda x: x.item(),
    "float index": lambda x: x[x],
}


@pytest.mark.parametrize("name", MISTAKES)
def test_wrong_shapes_and_dtypes(name):
    with pytest.raises((RuntimeError, IndexError)) as on_cpu:
        MISTAKES[name](torch.ones(2, 3))
    with pytest.raises(on_cpu.type) as on_keel:
        MISTAKES[name](torch.ones(2, 3, device="keel"))
    assert on_keel.type is on_cpu.type


@pytest.mark.parametrize("function", [torch.add, torch.mm, lambda a, b: torch.cat([a, b])])
def test_mixed_devices(function):
    host, device = torch.ones(2, 2), torch.ones(2, 2, device="keel")
    for operands in ((host, device), (device, host)):
        with pytest.raises(RuntimeError, match="same device"):
            function(*operands)


@pytest.mark.parametrize("function", [torch.Tensor.__getitem__, F.cross_entropy])
def test_an_index_or_label_out_of_range(function):
    x, index = torch.ones(2, 3, device="keel"), torch.tensor([0, 7]).to("keel")
    with pytest.raises(IndexError):
        function(x, index)
        torch.keel.synchronize()
