"""Whatever changes between calls, a captured function gives eager's bits."""

import copy
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from replaying import batch, compare, network, rand, train, training_step
from torch import nn


def around(change, *, replays=6, middle=lambda: ()):
    """Train, call `change(model, optimizer)`, and train on."""

    def scenario(wrap):
        model = network(*middle())
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        step = wrap(training_step(model, optimizer))
        losses = train(step, 6)
        change(model, optimizer)
        return losses + train(step, 7), model.state_dict(), optimizer.state_dict()

    compare(scenario, replays=replays)


@pytest.mark.modes
def test_an_evaluation_step_between_training_steps():
    def scenario(wrap):
        model = network(nn.BatchNorm1d(16), nn.Dropout(0.3))
        step = wrap(training_step(model, torch.optim.Adam(model.parameters(), lr=0.01)))
        evaluate = wrap(torch.no_grad()(lambda x: model(x).softmax(1)))
        results = []
        for _ in range(7):
            model.train()
            results += train(step, 2)
            model.eval()
            results.append(evaluate(rand(8, 8)))
        return results, model.state_dict()

    compare(scenario, replays=15)


def scale_in_place(model, optimizer):
    with torch.no_grad():
        model[0].weight.mul_(0.5)


def swap_data(model, optimizer):
    model[0].weight.data = rand(16, 8)


def replace_parameter(model, optimizer):
    model[0].weight = nn.Parameter(rand(16, 8))


def replace_layer(model, optimizer):
    model[1] = nn.Tanh()


def load_state(model, optimizer):
    model.load_state_dict(network().state_dict())
    state = copy.deepcopy(optimizer.state_dict())
    state["state"][1]["step"] += 10
    optimizer.load_state_dict(state)


def assign_state(model, optimizer):
    model.load_state_dict(network().state_dict(), assign=True)


def change_rate(model, optimizer):
    optimizer.param_groups[0].update(lr=0.1, betas=(0.3, 0.9), weight_decay=0.2)


def change_options(model, optimizer):
    optimizer.param_groups[0].update(eps=0.01, weight_decay=0, maximize=True)


def freeze(model, optimizer):
    model[0].requires_grad_(False)


def hook_module(model, optimizer):
    model[0].register_forward_hook(lambda module, inputs, output: output * 2)


def hook_parameter(model, optimizer):
    model[0].weight.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))


def hook_optimizer(model, optimizer):
    optimizer.register_step_post_hook(lambda *_: scale_in_place(model, None))


def patch_forward(model, optimizer):
    model[1].forward = torch.sigmoid


def leave_a_gradient(model, optimizer):
    model[0].weight.grad = rand(16, 8)


def forget_state(model, optimizer):
    optimizer.state.clear()


def move_away_and_back(model, optimizer):
    model.cpu().to("keel")


@pytest.mark.parametrize(
    "change",
    [
        scale_in_place,
        swap_data,
        replace_parameter,
        replace_layer,
        load_state,
        assign_state,
        change_rate,
        change_options,
        freeze,
        hook_module,
        hook_parameter,
        hook_optimizer,
        patch_forward,
        leave_a_gradient,
        forget_state,
        move_away_and_back,
    ],
)
def test_a_change_to_the_model_or_optimizer(change):
    around(change)


@pytest.mark.parametrize(
    "change",
    [
        lambda model, _: model.eval(),
        lambda model, _: setattr(model[2], "p", 0.7),
        lambda model, _: setattr(model[1], "momentum", 0.5),
        lambda *_: torch.manual_seed(5),
        lambda *_: torch.rand(3, device="keel"),
    ],
)
def test_a_change_around_dropout_and_batch_norm(change):
    around(change, middle=lambda: (nn.BatchNorm1d(16), nn.Dropout(0.3)))


def test_a_hook_for_all_modules():
    def scenario(wrap):
        model = network()
        forward = wrap(torch.no_grad()(lambda x: model(x)))
        results = [forward(rand(8, 8)) for _ in range(5)]
        with nn.modules.module.register_module_forward_hook(lambda _, __, output: output + 1):
            results += [forward(rand(8, 8)) for _ in range(5)]
        return results

    compare(scenario, replays=4)


def test_a_patched_layer_class(monkeypatch):
    def scenario(wrap):
        forward = wrap(nn.Sequential(nn.Tanh()))
        results = [forward(rand(3)) for _ in range(5)]
        with monkeypatch.context() as patch:
            patch.setattr(nn.Tanh, "forward", lambda self, x: x + 1)
            return results + [forward(rand(3)) for _ in range(5)]

    compare(scenario, replays=4)


def test_changed_python_arguments():
    def scenario(wrap):
        scale = wrap(lambda x, by, *, flip=False: (-x if flip else x) * by)
        counts = torch.arange(4, device="keel")
        arguments = [2, 2.0, 3, True, 1, 0.0, -0.0, float("nan")]
        results = [scale(counts, by) for by in arguments for _ in range(4)]
        return results + [scale(counts, 2, flip=flip) for flip in (False, True) * 4]

    compare(scenario, replays=12)


def test_objects_that_differ_only_in_identity():
    class Mode:
        pass

    def scenario(wrap):
        first, second = Mode(), Mode()
        choose = wrap(lambda x, mode: x + 1 if mode is second else x - 1)
        return [choose(rand(3), mode) for mode in [first] * 5 + [second] * 5]

    compare(scenario, replays=5)


def test_two_instances_share_a_decorated_method():
    def scenario(wrap):
        class Trainer:
            def __init__(self, weight):
                self.model, self.weight, self.step_count = network(), weight, 0
                self.optimizer = torch.optim.Adam(self.model.parameters())

            @wrap
            def step(self, x, y):
                self.optimizer.zero_grad()
                loss = self.weight * F.cross_entropy(self.model(x), y)
                loss.backward()
                self.optimizer.step()
                return loss

        trainers, losses = [Trainer(1.0), Trainer(1.0), Trainer(2.0)], []
        for trainer in trainers * 6:
            losses.append(trainer.step(*batch()))
            trainer.step_count += 1
        return losses, [trainer.model.state_dict() for trainer in trainers]

    compare(scenario, replays=10)


def test_a_shorter_last_batch():
    def scenario(wrap):
        model = network()
        step = wrap(training_step(model, torch.optim.SGD(model.parameters(), lr=0.1)))
        return [step(*batch(size)) for size in [8, 8, 8, 3] * 4], model.state_dict()

    compare(scenario, replays=11)


@pytest.mark.modes
@pytest.mark.parametrize("stride", [16, 5])
def test_other_slices_of_one_buffer(stride):
    def scenario(wrap):
        data, weight = rand(40 * stride + 64), rand(8, 8)

        @wrap
        def update(x, y):
            x.add_(1)
            return x.view(8, 8) @ weight + y.sum(), x[3:]

        starts = range(0, 40 * stride, stride)
        return [update(data[at : at + 64], data[at + 1 : at + 9]) for at in starts], data

    compare(scenario, replays=35 if stride == 16 else 1)


def test_a_function_that_depends_on_where_its_slice_is():
    def scenario(wrap):
        data = rand(128)
        head = wrap(lambda x: x.as_strided((4,), (1,), 0) + 1)
        return [head(data[at : at + 16]) for at in [0] * 5 + [16] * 5]

    compare(scenario, replays=2)


def test_strides_and_dtypes():
    def scenario(wrap):
        double = wrap(lambda x: x + x)
        forms = [lambda x: x, torch.t, lambda x: x.bfloat16(), lambda x: x[:1].expand(4, 4)]
        return [double(form(rand(4, 4))) for form in forms for _ in range(4)]

    compare(scenario, replays=7)


def test_aliased_arguments():
    def scenario(wrap):
        state = rand(16)

        @wrap
        def update(a, b):
            a.mul_(2)
            return a + b + state

        def pairs():
            x, wide = rand(16), rand(48)
            same, apart = [(x, x), (x, x.view(16)), (state, x)], [(x, rand(16)), wide.split(16)[:2]]
            return [*apart, *same, (wide[:16], wide[8:24])]

        return [update(*pairs()[kind]) for kind in range(6) for _ in range(4)], state

    compare(scenario, replays=11)


def test_outputs_are_kept_across_calls_and_fed_back():
    def scenario(wrap):
        weight = rand(8, 8)
        advance = wrap(lambda state, x: (torch.tanh(state @ weight + x), state))
        states, x = [rand(8, 8)], rand(8, 8)
        for _ in range(8):
            new, old = advance(states[-1], x)
            assert old is states[-1]
            states.append(new)
        return states

    compare(scenario, replays=5)


def test_grad_mode_and_autocast():
    def scenario(wrap):
        model = network()
        forward = wrap(lambda x: model(x).detach())
        contexts = [
            torch.enable_grad,
            torch.no_grad,
            torch.inference_mode,
            lambda: torch.autocast("keel", torch.bfloat16, cache_enabled=False),
            lambda: torch.autocast("keel", torch.bfloat16),
        ]
        results = []
        for context in contexts * 5:
            x = rand(8, 8)
            with context():
                results.append(forward(x))
        return results

    compare(scenario, replays=10)


def test_the_default_dtype_and_device():
    def scenario(wrap):
        shift = wrap(lambda x: x + torch.full((3,), 0.1, device="keel"))
        results = [shift(rand(3)) for _ in range(4)]
        torch.set_default_dtype(torch.bfloat16)
        try:
            x = results[0]
            results += [shift(x) for _ in range(4)]
        finally:
            torch.set_default_dtype(torch.float32)
        with torch.device("keel"):
            return results + [shift(x) for _ in range(5)]

    compare(scenario, replays=4)


def test_guards_keep_nothing_alive():
    class Trainer:
        def __init__(self):
            self.model = network()
            self.optimizer = torch.optim.Adam(self.model.parameters())

        @torch.keel.capture
        def step(self, x, y):
            return training_step(self.model, self.optimizer)(x, y)

    gc.collect()
    before = torch.keel.memory_allocated()
    trainer = Trainer()
    train(trainer.step, 6)
    assert "3 of 6 calls were replayed" in trainer.step.explain()
    model = weakref.ref(trainer.model)
    del trainer
    gc.collect()
    assert model() is None
    assert torch.keel.memory_allocated() == before
