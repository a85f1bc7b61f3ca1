"""Convolutions keep one layout throughout, and results have the layout that was traced."""

import pytest
import torch
from compiled import call, check, leaf
from torch import nn
from torch_keel.compiler import layouts


@pytest.fixture(autouse=True)
def matrix_cores(monkeypatch):
    monkeypatch.setattr(layouts, "_has_matrix_cores", lambda weight: True)


def network():
    return nn.Sequential(
        *(nn.Conv2d(8, 16, 3, padding=1), nn.GroupNorm(2, 16), nn.SiLU()),
        *(nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.MaxPool2d(2)),
    ).to("keel")


def test_a_contiguous_network_convolves_channels_last(routes):
    formats = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        @classmethod
        def ignore_compile_internals(cls):
            return True

        def __torch_dispatch__(self, function, types, arguments, options=None):
            result = function(*arguments, **options or {})
            if function is torch.ops.aten.convolution.default:
                formats.append(result.is_contiguous(memory_format=torch.channels_last))
            return result

    model, x = network(), leaf(2, 8, 4, 4)
    compiled = check(call, model, x, tolerance=1e-4)
    with Watch():
        result = compiled(model, x)
    assert formats == [True, True] and result.is_contiguous()
    assert set(routes()) == {"traced"}


@pytest.mark.parametrize("form", [torch.contiguous_format, torch.channels_last])
def test_views_and_strides_see_eagers_layout(form):
    def viewed(model, x):
        y = model(x)
        return y.flatten(1).sum(1), y.as_strided((3, 2), (5, 1)) * 2, y

    model, x = network().to(memory_format=form), leaf(2, 8, 4, 4)
    compiled = check(viewed, model, x, tolerance=1e-4)
    assert compiled(model, x)[2].stride() == model(x).stride()
