"""The foreach operators, the fused optimizers and GradScaler."""

from math import inf, nan

import pytest
import torch
from oracle import assert_matches, check, copy_to, gapped
from torch import optim


def tensors(dtype=torch.float32):
    return [torch.rand(shape).add(0.5).to(dtype) for shape in [(5, 7), (0,), (), (1500,)]]


@pytest.mark.parametrize("in_place", ["", "_"])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "pow", "maximum", "clamp_max"])
def test_binary_foreach(name, in_place):
    function = getattr(torch, f"_foreach_{name}{in_place}")
    for other in (2, 0.75, [3, 1.5, -1, 0.5], tensors()):
        check(function, tensors(), other)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_other_foreach(dtype):
    a, b, c = (tensors(dtype) for _ in range(3))
    check(torch._foreach_add_, a, b, alpha=-0.1)
    check(torch._foreach_mul_, a[:2], torch.tensor(0.3))
    check(torch._foreach_addcmul_, a, b, c, 0.5)
    check(torch._foreach_addcdiv, a, b, c, [1, 2, 3, 4])
    check(torch._foreach_lerp_, a, b, 0.1)
    check(torch._foreach_sqrt, a)
    check(torch._foreach_copy_, a, b)
    check(torch._foreach_zero_, a)


def test_foreach_on_lists_that_are_not_flat():
    a = torch.rand(4, 4)
    check(torch._foreach_add_, [a.t(), gapped(a)], [a, a[0]])
    check(torch._foreach_mul, [a.long(), a.half()], 0.5)
    check(torch._foreach_copy_, [a.half()], [a])
    check(lambda a: torch._foreach_add_([a], torch.tensor(1.0), alpha=2), a)


def test_foreach_checks_its_lists():
    x = torch.ones(4, device="keel")
    with pytest.raises(RuntimeError, match="same number of tensors"):
        torch._foreach_add_([x, x], [x])
    with pytest.raises(RuntimeError, match="single memory location"):
        torch._foreach_add_([x[1:]], [x[:-1]])
    with pytest.raises(RuntimeError, match="same device"):
        torch._foreach_add_([x], [torch.ones(4)])


def test_autograd_notices_a_foreach_write():
    y = torch.ones(4, device="keel", requires_grad=True).exp()
    with torch.no_grad():
        torch._foreach_mul_([y], 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(torch.ones_like(y))


def train(device, make, initial):
    """Take a few steps, and return the parameters."""
    rng = torch.Generator().manual_seed(1)
    parameters = [copy_to(tensor, device).requires_grad_() for tensor in initial]
    optimizer = make(parameters)
    for _ in range(7):
        for p in parameters:
            p.grad = torch.randn(p.shape, generator=rng).to(p.dtype).to(device)
        optimizer.step()
    return parameters


def check_training(make, initial, reference=None, tolerance=(1e-5, 1e-6)):
    want = train("cpu", reference or make, initial)
    assert_matches(train("keel", make, initial), want, tolerance)


@pytest.mark.parametrize(
    "name",
    (
        "SGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Adagrad", "Adadelta", "RMSprop",
        "Rprop", "ASGD", "Adafactor",
    ),
)  # fmt: skip
def test_every_optimizer(name):
    initial = [torch.randn(5, 7), torch.randn(9)]
    check_training(lambda p: getattr(optim, name)(p, lr=0.01, foreach=True), initial)


def test_lbfgs():
    def minimise(x):
        optimizer = optim.LBFGS([x.requires_grad_()], max_iter=4)

        def closure():
            optimizer.zero_grad()
            loss = (x - 1).cosh().sum()
            loss.backward()
            return loss

        optimizer.step(closure)

    check(minimise, torch.randn(6))


FUSED = [
    (optim.Adam, {}),
    (optim.Adam, {"amsgrad": True, "weight_decay": 0.1, "maximize": True, "betas": (0.3, 0.9)}),
    (optim.AdamW, {"weight_decay": 0.1, "betas": (0.0, 0.99)}),
    (optim.SGD, {"weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.2, "maximize": True}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True}),
    (optim.Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
]


@pytest.mark.modes
@pytest.mark.parametrize(("kind", "options"), FUSED)
def test_fused(kind, options):
    odd = [torch.randn(4, 6).t(), gapped(torch.randn(9)), torch.randn(14)[1:]]
    check_training(
        lambda p: kind(p, lr=0.01, fused=True, **options),
        tensors() + odd,
        reference=lambda p: kind(p, lr=0.01, **options),
    )


@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_fused_with_a_tensor_rate(kind):
    def make(parameters):
        return kind(parameters, lr=torch.tensor(0.01, device=parameters[0].device), fused=True)

    check_training(make, [torch.randn(50)])


def test_fused_in_bfloat16():
    initial = [torch.randn(1030).bfloat16()]
    check_training(lambda p: optim.AdamW(p, lr=0.1, fused=True), initial, tolerance=(2e-2, 2e-2))


@pytest.mark.modes
@pytest.mark.parametrize("bad", [1.0, inf, nan])
def test_unscale(bad):
    grads = [*tensors(), gapped(torch.rand(5)), torch.rand(9).half()]
    grads[3][-1] = bad
    check(torch._amp_foreach_non_finite_check_and_unscale_, grads, torch.zeros(1), torch.rand(1))


@pytest.mark.parametrize("fused", [False, True])
def test_grad_scaler(fused):
    def train_scaled(weight, inputs):
        scaler = torch.amp.GradScaler(weight.device.type, init_scale=1000.0, growth_interval=2)
        optimizer = optim.Adam([weight.requires_grad_()], lr=0.1, fused=fused)
        scales = []
        for step, x in enumerate(inputs):
            optimizer.zero_grad()
            scaler.scale(weight * x * (inf if step in (0, 4) else 1)).backward(x)
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return scales, weight.grad

    check(train_scaled, torch.randn(6), list(torch.randn(7, 6)))


def test_a_skipped_first_step_leaves_no_garbage_momentum():
    weight, buffer = torch.ones(5, device="keel"), torch.full((5,), nan, device="keel")
    options = dict(weight_decay=0, momentum=0.9, lr=1, dampening=0, nesterov=False, maximize=False)
    found = torch.ones((), device="keel")
    torch._fused_sgd_(
        [weight], [weight + 1], [buffer], **options, is_first_step=True, found_inf=found
    )
    assert weight.tolist() == [1] * 5
    assert buffer.tolist() == [0] * 5
