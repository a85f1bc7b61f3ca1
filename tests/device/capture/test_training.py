"""Whole training steps: optimizers, schedules, gradients, random numbers and the workloads."""

import itertools
import math
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from overrides import tuned
from replaying import batch, compare, network, rand, train, training_step
from torch import nn, optim
from torch.optim import lr_scheduler
from torch.utils.checkpoint import checkpoint
from torch_keel import testing
from torch_keel.bench.workloads import WORKLOADS
from torch_keel.capturing import optimizers


def scheduled(make_optimizer, make_scheduler, steps=8, dtype=torch.float32):
    def scenario(wrap):
        model = network().to(dtype)
        optimizer = make_optimizer([{"params": layer.parameters()} for layer in model[::2]])
        scheduler = make_scheduler(optimizer)
        step = wrap(training_step(model, optimizer, scheduler))
        losses = [step(x.to(dtype), y) for x, y in (batch() for _ in range(steps))]
        return losses, model.state_dict(), optimizer.state_dict(), scheduler.get_last_lr()

    return scenario


def cosine(optimizer):
    return lr_scheduler.CosineAnnealingLR(optimizer, 100)


def test_nine_steps_in_ten_replay_with_adamw_and_a_schedule():
    compare(scheduled(optim.AdamW, cosine, steps=100), replays=95)


@pytest.mark.parametrize(
    "kind, options",
    [
        (optim.SGD, {}),
        (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1, "maximize": True}),
        (optim.SGD, {"momentum": 0.9, "nesterov": True, "foreach": False}),
        (optim.Adam, {"weight_decay": 0.1, "amsgrad": True}),
        (optim.AdamW, {"foreach": False, "maximize": True}),
    ],
)
def test_scalars_are_recomputed(kind, options):
    scenario = scheduled(lambda groups: kind(groups, lr=0.05, **options), cosine)
    assert "with fresh scalars" in compare(scenario, replays=5)


def test_scalars_in_bfloat16():
    scenario = scheduled(lambda groups: optim.AdamW(groups, 0.05), cosine, dtype=torch.bfloat16)
    assert "with fresh scalars" in compare(scenario, replays=5)


class SignSGD(optim.Optimizer):
    def __init__(self, groups):
        super().__init__(groups, {"lr": 0.01})

    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.data.add_(parameter.grad.sign(), alpha=-group["lr"])


@pytest.mark.parametrize(
    "make",
    [
        optim.RMSprop,
        optim.NAdam,
        SignSGD,
        lambda groups: optim.AdamW(groups, fused=True),
        lambda groups: optim.Adam(groups, lr=torch.tensor(0.01)),
        lambda groups: optim.SGD(groups, weight_decay=1),
    ],
)
def test_other_optimizers_step_in_python(make):
    assert "with fresh scalars" not in compare(scheduled(make, cosine), replays=4)


def test_a_rule_that_does_not_fit_is_not_used(monkeypatch):
    monkeypatch.setitem(optimizers._RULES, optim.SGD, lambda *_: {"rate": -0.5})
    assert "SGD.step() runs in Python" in compare(scheduled(optim.SGD, cosine), replays=4)


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: lr_scheduler.StepLR(optimizer, 5),
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=20),
        lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: max(0, 1 - step / 6)),
        lambda optimizer: lr_scheduler.SequentialLR(
            optimizer, [lr_scheduler.LinearLR(optimizer), cosine(optimizer)], [5]
        ),
    ],
)
def test_schedules(make):
    compare(scheduled(optim.AdamW, make), replays=5)


@pytest.mark.parametrize("writes", [False, True])
def test_work_after_a_schedules_function_that_may_or_may_not_write(writes):
    def scenario(wrap):
        options, optimizer = types.SimpleNamespace(steps=6, scale=1), optim.SGD([rand(1)])

        def writing(step):
            if step == options.steps:
                options.scale = 2
            return 1.0

        def plain(step, floor=0.1):
            return max(floor, math.cos(step / options.steps))

        scheduler = lr_scheduler.LambdaLR(optimizer, plain)
        step = wrap(lambda x: (optimizer.step(), scheduler.step(), x * options.scale))
        results = [step(rand(1)) for _ in range(5)]
        scheduler.lr_lambdas[0] = writing if writes else plain
        return results + [step(rand(1)) for _ in range(4)]

    assert ("it computes after LambdaLR" in compare(scenario, replays=2)) == writes


class DecayLater(lr_scheduler.LRScheduler):
    def get_lr(self):
        self.optimizer.param_groups[0]["weight_decay"] = 0.1 * (self.last_epoch >= 6)
        return self.base_lrs


@pytest.mark.filterwarnings("ignore:Detected call")
@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_a_schedule_that_turns_an_option_on_just_before_the_optimizer(kind):
    def scenario(wrap):
        model = network()
        optimizer = kind(model.parameters())
        scheduler = DecayLater(optimizer)

        @wrap
        def step(x, y):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            scheduler.step()
            optimizer.step()

        return train(step, 10), model.state_dict()

    compare(scenario, replays=4)


def test_scalars_go_only_into_slots_of_their_names():
    group = optim.SGD([rand(1)], momentum=0.9).param_groups[0]
    scalars = optimizers.Scalars(optimizers._sgd, 0, ("added decay", "rate"), parameters=1)
    playback = types.SimpleNamespace(object=lambda node: group)
    with pytest.raises(RuntimeError, match=r"added decay, rate, but .* call for momentum, rate"):
        scalars.advance(playback)


@pytest.mark.parametrize(
    "rest, reason",
    [
        (lambda loss, state: loss * state["scale"], "it computes after SGD.step()"),
        (lambda loss, state: loss * 2 if state["scale"] > 1 else loss, "it reads state after"),
    ],
)
def test_a_hook_that_now_and_then_changes_what_the_rest_of_the_call_reads(rest, reason):
    def scenario(wrap):
        model, state, count = network(), {"scale": 1}, itertools.count()
        optimizer = optim.SGD(model.parameters())
        optimizer.register_step_post_hook(lambda *_: state.update(scale=1 + (next(count) == 6)))
        inner = training_step(model, optimizer)
        return train(wrap(lambda x, y: rest(inner(x, y), state)), 8)

    compare(scenario, eager_because=reason)


def test_a_hook_that_replaces_what_the_rest_of_the_call_uses():
    weight, count = rand(1), itertools.count()
    optimizer, owner = optim.SGD([weight]), types.SimpleNamespace(finish=lambda: None)
    optimizer.register_step_post_hook(lambda *_: next(count) < 5 or setattr(owner, "finish", print))
    step = torch.keel.capture(lambda: (optimizer.step(), owner.finish()))
    for _ in range(5):
        step()
    with pytest.raises(RuntimeError, match=r"replaced owner\.finish"):
        step()


def test_a_patch_to_the_optimizers_own_code(monkeypatch):
    def scenario(wrap):
        model = network()
        step = wrap(training_step(model, optim.SGD(model.parameters())))
        losses = train(step, 5)
        with monkeypatch.context() as patch:
            patch.setattr(sys.modules["torch.optim.sgd"], "sgd", lambda *args, **kwargs: None)
            return losses + train(step, 3), model.state_dict()

    compare(scenario, replays=2)


def test_a_schedule_beside_a_model_that_computes_attribute_names():
    def scenario(wrap):
        model, names = network(), ["0", "1", "2"]
        optimizer = optim.AdamW(model.parameters())

        def forward(x):
            for name in names:
                x = getattr(model, name)(x)
            return x

        return train(wrap(training_step(forward, optimizer, cosine(optimizer))), 6)

    assert "with fresh scalars" in compare(scenario, replays=3)


def test_a_rate_set_by_the_caller():
    def scenario(wrap):
        model = network()
        optimizer = optim.AdamW(model.parameters())
        step, losses = wrap(training_step(model, optimizer)), []
        for i in range(10):
            optimizer.param_groups[0]["lr"] = 0.1 * math.sin(i / 4)
            losses += train(step, 1)
        return losses, model.state_dict()

    compare(scenario, replays=7)


@pytest.mark.parametrize("through", ["optimizer", "scheduler", "group"])
def test_a_step_that_returns_its_rate(through):
    def scenario(wrap):
        model = network()
        optimizer = optim.SGD(model.parameters())
        scheduler = lr_scheduler.StepLR(optimizer, 6)
        group = optimizer.param_groups[0]
        inner = training_step(model, optimizer, scheduler)
        rate = {
            "optimizer": lambda: optimizer.param_groups[0]["lr"],
            "scheduler": lambda: scheduler.get_last_lr()[0],
            "group": lambda: group["lr"],
        }[through]
        return train(wrap(lambda x, y: (inner(x, y), rate())), 8)

    compare(scenario, eager_because="reads the learning rate")


def test_a_step_that_reads_what_its_schedule_changes_now_and_then():
    def scenario(wrap):
        optimizer = optim.SGD([rand(1)])
        scheduler = lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 6, T_mult=2)
        step = wrap(lambda: (optimizer.step(), scheduler.step(), scheduler.T_i))
        return [step() for _ in range(8)]

    compare(scenario, eager_because="it reads T_i")


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("where", ["first", "last", "outside"])
def test_zero_grad(where, set_to_none):
    def scenario(wrap):
        model = network()
        optimizer = optim.Adam(model.parameters())

        @wrap
        def step(x, y):
            if where == "first":
                optimizer.zero_grad(set_to_none)
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
            if where == "last":
                optimizer.zero_grad(set_to_none)
            return {"loss": loss, "norm": norm}

        results = []
        for _ in range(8):
            results += [step(*batch()), [p.grad for p in model.parameters()]]
            if where == "outside":
                optimizer.zero_grad(set_to_none)
        return results, model.state_dict()

    compare(scenario, replays=4)


@pytest.mark.modes
def test_gradient_accumulation():
    def scenario(wrap):
        model = network()
        optimizer = optim.AdamW(model.parameters())

        @wrap
        def step(x, y, last):
            F.cross_entropy(model(x), y).backward()
            if last:
                optimizer.step()
                optimizer.zero_grad()

        for i in range(20):
            assert step(*batch(), i % 3 == 2) is None
        return model.state_dict(), [p.grad for p in model.parameters()]

    compare(scenario, replays=10)


def test_two_optimizers_and_a_gradient_for_an_argument():
    def scenario(wrap):
        first, second = network(), network()
        steps = [training_step(m, optim.Adam(m.parameters())) for m in (first, second)]
        both = wrap(lambda x, y: [step(x, y) for step in (*steps, steps[0])])
        results = []
        for _ in range(6):
            x, y = batch()
            results += [both(x.requires_grad_(), y), x.grad]
        return results, first.state_dict(), second.state_dict()

    compare(scenario, replays=3)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("inside", [False, True])
def test_grad_scaler(inside, fused):
    def scenario(wrap):
        model, scaler = network(), torch.amp.GradScaler("keel", 2.0**22, growth_interval=2)
        optimizer = optim.Adam(model.parameters(), fused=fused)

        def update():
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

        @wrap
        def step(x, y):
            with torch.autocast("keel"):
                loss = F.cross_entropy(model(x), y)
            scaler.scale(loss).backward()
            if inside:
                update()

        for _ in range(9):
            step(*batch())
            if not inside:
                update()
        return model.state_dict(), scaler.get_scale()

    compare(scenario, replays=0 if inside else 4)


@pytest.mark.parametrize("reentrant", [False, True])
def test_dropout_under_checkpointing(reentrant):
    def scenario(wrap):
        model = network(nn.Dropout(0.5))
        optimizer = optim.SGD(model.parameters(), lr=0.1)
        inner = lambda x: checkpoint(model[1:], model[0](x), use_reentrant=reentrant)  # noqa: E731
        return train(wrap(training_step(inner, optimizer)), 7), model.state_dict()

    compare(scenario, replays=4)


@pytest.mark.modes
def test_generators_of_ones_own():
    def scenario(wrap):
        generator = torch.Generator("keel").manual_seed(0)
        noisy = wrap(
            lambda x: x + torch.randn(3, generator=generator, device="keel") * torch.rand_like(x)
        )
        results = [noisy(rand(3)) for _ in range(5)]
        generator.manual_seed(0)
        return results + [noisy(rand(3)) for _ in range(3)], generator.get_state()

    compare(scenario, replays=5)


def test_batches_that_the_step_uploads():
    def scenario(wrap):
        model = network()
        inner = training_step(model, optim.Adam(model.parameters()))
        step = wrap(lambda x, y: inner(x.flatten(1).to("keel"), y.to("keel", non_blocking=True)))
        images, labels = torch.randn(64, 2, 4), torch.randint(4, (64,))
        return [step(*pair) for pair in zip(images.split(8), labels.split(8), strict=True)]

    compare(scenario, replays=5)


def test_a_step_on_another_thread():
    def scenario(wrap):
        model = network()
        step = wrap(training_step(model, optim.Adam(model.parameters())))
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(train, step, 5).result() + train(step, 3), model.state_dict()

    compare(scenario, replays=5)


@pytest.mark.filterwarnings("ignore:.*(lost|reset)")
def test_device_loss_during_replays():
    def scenario(wrap):
        model = network(nn.Dropout(0.2))
        step, losses = wrap(training_step(model, optim.AdamW(model.parameters()))), []
        for i in range(9):
            losses += train(step, 1)
            if hasattr(step, "explain") and i in (1, 5):
                testing.lose_device()
        return losses, model.state_dict()

    before = torch.keel.stats()["recoveries"]
    compare(scenario, replays=6)
    assert torch.keel.stats()["recoveries"] == before + 2


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[pytest.mark.gpu] if n == "maskrcnn" else []) for n in WORKLOADS],
)
def test_the_workloads(name):
    steps = 2 if name == "maskrcnn" else 5

    def scenario(wrap):
        job = WORKLOADS[name]("keel", "tiny", device_rng=True)
        step = wrap(job.step)
        return [step(*job.batch(0 if name == "maskrcnn" else i)) for i in range(steps)], [
            *job.model.state_dict().values()
        ]

    compare(scenario, replays=2, eager_because="because it" if name == "maskrcnn" else None)


def accuracy_of(size, steps):
    def scenario(wrap):
        job = WORKLOADS["mnist_cnn"]("keel", size)
        step = wrap(job.step)
        correct = wrap(torch.no_grad()(lambda x, y: (job.model(x).argmax(1) == y).sum()))
        counts = []
        for epoch in range(2):
            job.model.train()
            for i in range(steps):
                step(*job.batch(epoch * steps + i))
            job.model.eval()
            counts += [correct(*job.batch(1000 + i)) for i in range(3)]
        return counts, job.model.state_dict()

    compare(scenario, replays=2 * steps - 1)


@pytest.mark.parametrize("winograd_patch", [0, 4])
def test_the_mnist_cnn_reaches_eagers_accuracy(winograd_patch):
    with tuned(conv_winograd=winograd_patch):
        accuracy_of("tiny", 4)


@pytest.mark.gpu
def test_the_full_mnist_cnn_reaches_eagers_accuracy():
    accuracy_of("full", 35)
