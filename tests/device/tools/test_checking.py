"""verify() and detect_nonfinite(), on planted faults and on sound programs."""

import inspect
import math
import tempfile
import warnings
from contextlib import contextmanager

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_keel.bench.workloads import WORKLOADS
from torch_keel.checking import replay


@pytest.fixture(autouse=True)
def saved_inputs_go_to(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@contextmanager
def planted(name, kernel):
    """Replace one of Keel's kernels."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            library.impl(name, kernel, "PrivateUse1")
        yield


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).to("keel").requires_grad_()


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_a_wrong_result_is_reported_and_can_be_replayed():
    x = torch.randn(4, 6).to("keel")[1:].t()
    with planted("neg", lambda t: t * -1.001):
        with pytest.raises(torch.keel.VerificationError) as caught, torch.keel.verify():
            line = next_line()
            x.neg()
        with pytest.raises(torch.keel.VerificationError, match=r"strides \(1, 6\)"):
            replay(caught.value.path)
    assert caught.value.operator == "aten::neg"
    for part in (line, "x.neg()", "torch.float32", "(6, 3)", "(1, 6)", "largest error"):
        assert part in str(caught.value)
    assert torch.equal(replay(caught.value.path).cpu(), -x.cpu())


def test_a_wrong_gradient_names_the_forward_line():
    x = leaf(5)
    fault = planted("tanh_backward", lambda slope, y: slope * (1 - y))
    with fault, pytest.raises(torch.keel.VerificationError) as caught, torch.keel.verify():
        forward = next_line()
        y = x.tanh()
        backward = next_line()
        (2 * y).sum().backward()
    assert caught.value.operator == "aten::tanh_backward"
    assert forward in str(caught.value)
    assert backward in str(caught.value)


def one_element_off(a, b):
    product = torch.bmm(a[None], b[None])[0]
    product[3, 5] += 0.3 * product.abs().mean()
    return product


def one_nan(x):
    result = x * -1
    result[2, 2] = math.nan
    return result


@pytest.mark.parametrize(
    ("name", "kernel", "program", "dtype"),
    [
        ("mm", one_element_off, lambda x: x @ x, torch.float32),
        ("mm", one_element_off, lambda x: x @ x, torch.bfloat16),
        ("neg", one_nan, torch.neg, torch.float32),
        ("neg", lambda x: x.t().flatten() * -1, torch.neg, torch.float32),
        ("neg", lambda x: 1 - x, torch.neg, torch.int64),
        ("neg_", lambda x: x, lambda x: x.t().neg_(), torch.float32),
        ("neg", lambda x: x * -1.01, lambda x: (x * 1e-20).neg(), torch.float32),
        ("neg", lambda x: x * -1 + 1, lambda x: x.fill_diagonal_(-1e9).neg(), torch.float32),
        ("topk", lambda x, k, *_: (x.sort(-1, True).values[:, :k], x.argsort()[:, :k]),
         lambda x: x.topk(2), torch.float32),
    ],
)  # fmt: skip
def test_kinds_of_fault(name, kernel, program, dtype):
    x = torch.randn(16, 16).to(dtype).to("keel")
    caught = pytest.raises(torch.keel.VerificationError, match=f"aten::{name} ")
    with planted(name, kernel), caught, torch.keel.verify():
        program(x)


def test_rounding_ties_and_randomness_are_no_alarm():
    x = torch.randn(3, 5000)
    x = (x - x.mean(1, keepdim=True)).to("keel")
    with torch.keel.verify() as report:
        x.sum(1)
        x.round().topk(7, sorted=False)
        torch.empty_like(x).normal_()
    assert set(report.unchecked) == {"aten::normal_"}
    assert {"aten::sum.dim_IntList", "aten::topk"} <= set(report.checked)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_operators_that_the_cpu_lacks_are_checked(dtype):
    query, key, mask = (leaf(*s, dtype=dtype) for s in [(2, 4, 9, 16), (2, 2, 9, 16), (9, 9)])
    cells = [kind(16, 5).to("keel", dtype) for kind in (nn.LSTMCell, nn.GRUCell)]
    with torch.keel.verify() as report:
        x = F.scaled_dot_product_attention(query, key, key, mask, enable_gqa=True).flatten(0, 2)
        x = F.rms_norm(x, [16], leaf(16, dtype=dtype))
        (cells[0](x)[0] * cells[1](x)).sum().backward()
    assert not report.unchecked
    assert sum("_thnn_fused" in name or "attention" in name for name in report.checked) == 6


SLOW_ON_A_CPU = {"maskrcnn", "resnet10"}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.gpu] * (n in SLOW_ON_A_CPU)) for n in WORKLOADS]
)
def test_the_workloads_raise_no_alarm(name):
    workload = WORKLOADS[name]("keel", "tiny")
    with torch.keel.verify() as report:
        workload.step(*workload.batch(0))
    assert report.checked.total() > 10 * report.unchecked.total()
    with torch.keel.detect_nonfinite():
        workload.step(*workload.batch(1))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: (x - 2).sqrt(), "aten::sqrt made a NaN"),
        (lambda x: (x - 1).log(), "aten::log made an infinity"),
        (lambda x: x.mul_(100).exp_(), "aten::exp_ made an infinity"),
        (lambda x: torch.div(x, 0, out=x * math.nan), "aten::div.* made an infinity"),
        (lambda x: (x * 1e5).half(), "aten::_to_copy made an infinity"),
        (lambda x: (x - math.inf).softmax(0), "aten::_softmax made a NaN"),
        (lambda x: torch._foreach_div_([x * 1, x], [1.0, 0.0]), "aten::_foreach_div_.* infinity"),
    ],
)
def test_the_first_nonfinite_value_is_reported(program, message):
    with pytest.raises(FloatingPointError, match=message) as caught, torch.keel.detect_nonfinite():
        program(torch.ones(3).to("keel"))
    assert f"{__file__}:{program.__code__.co_firstlineno}" in str(caught.value)


def test_a_nonfinite_gradient_names_the_forward_line():
    x = torch.zeros(3).to("keel").requires_grad_()
    with (
        pytest.raises(FloatingPointError, match="SqrtBack") as caught,
        torch.keel.detect_nonfinite(),
    ):
        line = next_line()
        y = x.sqrt()
        y.sum().backward()
    assert line in str(caught.value)


def test_masks_and_inherited_values_are_no_alarm():
    x, nan = leaf(1, 1, 16, 16), torch.tensor([math.nan]).to("keel")
    future = torch.ones(16, 16, dtype=torch.bool).triu(1).to("keel")
    with torch.keel.detect_nonfinite():
        mask = torch.full((16, 16), -math.inf, device="keel").triu(1)
        lowest = future * torch.finfo(torch.float32).min
        weights = (x + mask + (lowest + lowest)).masked_fill(future, -math.inf).softmax(-1)
        F.scaled_dot_product_attention(weights, x, x, future).sum().backward()
        assert (nan + 1).isnan().item()
    assert x.grad.isfinite().all().item()
