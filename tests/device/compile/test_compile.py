"""torch.compile traces whatever eager mode runs, and gives the same results."""

import pytest
import torch
import torch.nn.functional as F
from compiled import assert_same, call, check, count_calls, kept_by, leaf, outcome, randn
from processes import run_python
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_keel.bench.workloads import WORKLOADS


def train(name, compiled, steps=2):
    torch.manual_seed(0)
    job = WORKLOADS[name]("keel", "tiny", device_rng=True)
    if compiled:
        job.loss = torch.compile(job.loss, fullgraph=True)
    losses = [job.step(*job.batch(i)) for i in range(steps)]
    return losses, job.model.state_dict()


@pytest.mark.parametrize(
    "name", [pytest.param("quickstart", marks=pytest.mark.modes), "mnist_cnn", "llama110m"]
)
def test_training_gives_eagers_bits(name, routes):
    assert_same(train(name, compiled=True), train(name, compiled=False))
    assert routes() == ["traced"]


def operators_and_peak(step):
    step()
    torch.keel.reset_peak_memory_stats()
    before = torch.keel.memory_allocated()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        step()
    return {event.name for event in profile.events()}, torch.keel.max_memory_allocated() - before


def test_keeps_the_fused_loss_and_frees_as_early_as_eager(routes):
    model = nn.Sequential(*[nn.Linear(64, 64), nn.GELU(), nn.LayerNorm(64)] * 3).to("keel")
    x, labels = randn(512, 64), torch.randint(64, (512,), device="keel")

    def loss():
        return F.cross_entropy(model(x), labels, ignore_index=3)

    compiled = torch.compile(loss)
    _, eager_peak = operators_and_peak(lambda: loss().backward())
    operators, peak = operators_and_peak(lambda: compiled().backward())
    assert routes() == ["traced"]
    assert {"keel::_cross_entropy_backward", "aten::native_layer_norm_backward"} <= operators
    assert peak < 1.02 * eager_peak


def test_one_graph_serves_every_size(routes):
    def attend(x, weight, mask, labels):
        batch, length, _ = x.shape
        q, k, v = (x @ weight).view(batch, length, 3, 2, 16).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout_p=0.2)
        scores = mixed.transpose(1, 2).reshape(batch * length, -1) / length
        return F.cross_entropy(scores, labels, reduction="none")

    compiled = torch.compile(attend, dynamic=True, fullgraph=True)
    weight = randn(8, 96, requires_grad=True)
    for batch, length in [(3, 5), (4, 7), (2, 9)]:
        mask = randn(length, length)
        mask[0] -= 1e9
        labels = torch.randint(32, (batch * length,), device="keel")
        arguments = randn(batch, length, 8), weight, mask, labels
        assert_same(outcome(compiled, *arguments), outcome(attend, *arguments))
    assert routes() == ["traced"]


def test_a_size_that_is_the_sum_of_several(routes):
    def join(*parts):
        joined = torch.cat(parts)
        return joined.reshape(2 * len(joined)) / len(joined)

    compiled = torch.compile(join, dynamic=True)
    for sizes in [(3, 4, 5), (6, 9, 7)]:
        parts = [randn(size, 2, requires_grad=True) for size in sizes]
        assert_same(outcome(compiled, *parts), outcome(join, *parts))
    assert routes() == ["traced"]


@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_a_hook_that_is_added_after_compiling_runs(register):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).to("keel"), randn(2, 4)
    compiled = torch.compile(model)
    before = compiled(x)
    with getattr(model[1], register)(lambda module, inputs, *output: inputs[0] + 1):
        assert_same(compiled(x), model(x))
        assert not torch.equal(compiled(x), before)
    assert_same(compiled(x), before)


@pytest.mark.parametrize("device, runs_compiled", [("keel", False), ("cpu", True)])
def test_a_function_past_the_limit_of_recompilations_runs_eagerly(device, runs_compiled):
    def is_compiled(x):
        return x + torch.compiler.is_compiling()

    compiled = torch.compile(is_compiled, backend="keel", dynamic=False)
    with torch._dynamo.config.patch(recompile_limit=2):
        results = [compiled(torch.zeros(size, device=device))[0].item() for size in (1, 2, 3, 1)]
    assert results == [True, True, False, runs_compiled]


def test_graph_breaks_pass_dynamic_sizes_on(routes):
    def broken(x):
        y = x.sin()
        return (y * 2 if y.sum() > -1e9 else y).tanh()

    compiled = torch.compile(broken)
    for rows in (3, 4, 5):
        x = randn(rows, 2)
        torch._dynamo.mark_dynamic(x, 0)
        assert_same(compiled(x), broken(x))
    assert len(routes()) == 2


def test_checkpointing_saves_memory_and_repeats_dropout():
    block = nn.Sequential(nn.Linear(64, 256), nn.Dropout(), nn.Tanh(), nn.Linear(256, 64))

    def model(block, x):
        for _ in range(3):
            x = checkpoint(block, x, use_reentrant=False)
        return x

    block, x = block.to("keel"), randn(256, 64, requires_grad=True)
    compiled = torch.compile(model, fullgraph=True)
    assert_same(outcome(compiled, block, x), outcome(model, block, x))
    before = torch.keel.memory_allocated()
    kept = compiled(block, x)
    assert torch.keel.memory_allocated() - before == 3 * kept.nbytes


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_with_batch_norm(reentrant, routes):
    def model(block, x):
        return checkpoint(block, checkpoint(block, x, use_reentrant=reentrant), use_reentrant=False)

    block = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout()).to("keel")
    x, compiled = leaf(4, 8), torch.compile(model, fullgraph=True)
    # Eagerly, recomputing would update the running statistics a second time.
    assert_same(outcome(compiled, block, x), outcome(lambda block, x: block(block(x)), block, x))
    assert routes() == ["traced"]


def test_checkpointing_notices_an_argument_that_was_overwritten():
    x, weight = randn(4).add_(1), leaf(4)
    product = torch.compile(lambda x: checkpoint(torch.mul, x, weight, use_reentrant=False))(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def averaged(average, x):
    average.lerp_(x.detach(), 0.1)
    return x * average


def clamped(scale, x):
    with torch.no_grad():
        scale.clamp_(max=-1)
    return x * scale


def filled(x):
    result = x.new_zeros(2, 4)
    result[1] = x.exp()
    return result


def two_heads(x, y):
    return x.sin(), y.cos()


def scaled_in_autocast(x, weight):
    with torch.autocast("keel", torch.bfloat16):
        return F.linear(x, weight).float() * torch.tensor([0.5], device=x.device)


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.exp()

    @staticmethod
    def backward(ctx, gradient):
        return gradient / 2


def branching(x):
    return torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos(), (x,))


CASES = {
    "a buffer": (averaged, lambda: [randn(4), leaf(4)]),
    "a weight": (clamped, lambda: [leaf(()), leaf(4)]),
    "part of a tensor": (filled, lambda: [leaf(4)]),
    "an unused result": (two_heads, lambda: [leaf(4), leaf(4)]),
    "a view": (lambda x: x.t()[1:], lambda: [leaf(3, 4)]),
    "strides": (lambda x: x.t().exp().as_strided((2, 2), (1, 3), 1), lambda: [leaf(3, 4)]),
    "resampling": (lambda x: F.interpolate(x, scale_factor=2), lambda: [leaf(1, 2, 3, 3)]),
    "attention in three dimensions": (
        lambda *operands: F.scaled_dot_product_attention(*operands),
        lambda: [leaf(2, 4, 8) for _ in range(3)],
    ),
    "autocast": (scaled_in_autocast, lambda: [leaf(4, 8), leaf(2, 8)]),
    "a branch": (branching, lambda: [leaf(4)]),
    "a custom function": (lambda x: Halved.apply(x), lambda: [leaf(4)]),
    "constant results": (lambda x: (*x.max(0), 3), lambda: [leaf(3, 4)]),
    "a question": (lambda x: x * torch.keel.is_available(), lambda: [leaf(4)]),
    "no tensor given": (lambda n: torch.rand(n, device="keel") + 1, lambda: [5]),
    "lists": (
        lambda x, i: torch.cat(x[:, i].split(2)),
        lambda: [leaf(4, 3), randn(2).gt(0).long()],
    ),
    "rms norm": (call, lambda: [nn.Sequential(nn.RMSNorm(8), nn.SiLU()).to("keel"), leaf(4, 8)]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_trace_gives_eagers_bits(name, routes):
    function, make_arguments = CASES[name]
    check(function, *make_arguments(), fullgraph=True)
    assert routes() == ["traced"]


def test_writes_to_arguments_that_overlap_run_eagerly(routes):
    def shifted(first, second):
        first.mul_(2)
        return second.add_(1) * 3

    def run(function):
        whole = torch.arange(6.0, device="keel")
        return function(whole[:4], whole[2:]), whole

    assert_same(run(torch.compile(shifted)), run(shifted))
    assert routes() == ["it writes through views that overlap"]


def test_a_graph_that_cannot_be_split_runs_eagerly_and_leaves_no_file(
    monkeypatch, tmp_path, routes
):
    import networkx

    def unbounded(*arguments):
        raise networkx.NetworkXUnbounded

    monkeypatch.setattr(networkx, "minimum_cut", unbounded)
    monkeypatch.chdir(tmp_path)
    check(lambda x: x.sin().cos(), leaf(4))
    assert routes() == ["it cannot be traced"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("used", [(0,), (2,), (0, 2)])
def test_only_the_results_that_the_loss_uses_pass_gradients_back(used, routes):
    def heads(x, y):
        first, second = (x * 2).exp().chunk(2)
        return first.sum(), (second * 0).sqrt() * y, y.sin()

    def gradients(function):
        results = function(x, y)
        return torch.autograd.grad([results[i].sum() for i in used], (x, y), allow_unused=True)

    x, y = leaf(8), leaf(4)
    assert_same(gradients(torch.compile(heads)), gradients(heads))
    assert routes() == ["traced"]


def test_results_that_share_nothing_have_a_backward_pass_each():
    x, y = leaf(4), leaf(4)
    first, second = torch.compile(two_heads)(x, y)
    first.sum().backward()
    assert y.grad is None
    second.sum().backward()
    assert_same([x.grad, y.grad], [x.cos(), -y.sin()])
    with pytest.raises(RuntimeError, match="a second time"):
        first.sum().backward()


def test_a_result_can_be_overwritten_unless_the_backward_pass_needs_it():
    x = leaf(2, 3)
    torch.compile(lambda x: (x * 2).view(6))(x).add_(1).sum().backward()
    assert_same(x.grad, torch.full_like(x, 2))
    result = torch.compile(lambda x: x.exp().view(6))(x).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_retained_graph_runs_twice_but_has_no_second_derivative():
    x = leaf(4)
    loss = torch.compile(lambda x: x.sin().sum())(x)
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    (second,) = torch.autograd.grad(loss, x)
    assert_same([first, second], [x.cos(), x.cos()])
    with pytest.raises(RuntimeError, match="double backward"):
        (first.sum() + x.sum()).backward()


def test_saved_tensors_are_packed_and_released():
    x, compiled = leaf(256), torch.compile(lambda x: x.sin().exp())
    compiled(x)
    before = torch.keel.memory_allocated()
    compiled(x)
    assert torch.keel.memory_allocated() == before
    with torch.autograd.graph.save_on_cpu():
        result = compiled(x)
    result.backward(x)
    assert_same(x.grad, x * result * x.cos())
    with pytest.raises(RuntimeError, match="a second time"):
        result.backward(x)


@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.SGD])
def test_a_whole_step_with_its_optimizer_and_schedule(optimizer):
    def run(wrap):
        torch.manual_seed(0)
        model = nn.Linear(8, 4).to("keel")
        updater = optimizer(model.parameters(), lr=0.1, weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(updater, 0.9)

        @wrap
        def step(x):
            model(x).square().mean().backward()
            updater.step()
            updater.zero_grad()

        for _ in range(4):
            step(randn(3, 8))
            schedule.step()
        return model.state_dict()

    assert_same(run(torch.compile), run(lambda step: step))


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "keel"},
        {"backend": "keel", "mode": "reduce-overhead"},
        {"backend": "inductor", "mode": "max-autotune"},
        {"options": {"triton.cudagraphs": True}},
    ],
    ids=str,
)
def test_a_module_compiles_with_any_setting(options, routes):
    model, x = nn.Linear(4, 2).to("keel"), randn(3, 4)
    with torch.inference_mode():
        assert_same(torch.compile(model, **options)(x), model(x))
    assert routes() == ["traced"]


def test_pointwise_results_are_recomputed_and_not_saved(routes):
    def activation(x):
        return 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.04 * x**3)))

    x = leaf(1024)
    assert kept_by(torch.compile(activation), x) == 0 < kept_by(activation, x)
    check(activation, x)
    assert routes() == ["traced"]


def test_products_share_the_cast_of_their_input_but_results_do_not(routes):
    @torch.autocast("keel", torch.bfloat16)
    def project(x, *weights):
        x = x.sin()
        return sum(x @ weight for weight in weights)

    arguments = leaf(2, 64, 16), *(leaf(16, 16) for _ in range(3))
    check(project, *arguments)
    one_cast = arguments[0].nbytes // 2
    assert (
        kept_by(torch.compile(project), *arguments) <= kept_by(project, *arguments) - 2 * one_cast
    )
    first, second = torch.compile(lambda x: [(y := x.sin()).half()[1:], y.half()[1:]])(leaf(4))
    assert first.data_ptr() != second.data_ptr()
    assert routes() == ["traced"] * 2


def test_a_weight_is_cast_once():
    @torch.autocast("keel", torch.bfloat16)
    def twice(x, weight):
        return x @ weight @ weight

    arguments = randn(4, 8).bfloat16(), randn(8, 8)
    assert count_calls("aten::_to_copy", check(twice, *arguments), *arguments) == 1


def test_appending_to_nothing_copies_only_what_is_returned():
    def appended(x):
        y = x.sin()
        first, second = (torch.cat([x.new_empty(0), y.t()]) for _ in range(2))
        return first.view(-1).cos(), second, y

    compiled, x = check(appended, leaf(3, 4)), leaf(3, 4)
    assert count_calls("aten::cat", compiled, x) == 1


def test_constants_that_only_compare_equal_are_not_shared():
    def constants(x):
        signs = (torch.where(x > 0, x, zero).reciprocal() for zero in (0.0, -0.0))
        return *signs, *(torch.arange(end, device=x.device) * 2 for end in (3, 3.0))

    check(constants, randn(16))


@pytest.mark.parametrize("budget", [0, 0.5])
def test_a_memory_budget_saves_less_and_draws_nothing_twice(budget, routes):
    def model(layers, x):
        x = layers(x)
        x = x * torch.empty_like(x).bernoulli_(0.9) * torch.empty_like(x).bernoulli_(0.9)
        return F.scaled_dot_product_attention(*[x.view(1, 1, 64, 16)] * 3, dropout_p=0.2)

    layers = [one for _ in range(16) for one in (nn.Linear(16, 16), nn.Tanh())]
    layers, x = nn.Sequential(*layers, nn.BatchNorm1d(16), nn.Dropout()).to("keel"), leaf(64, 16)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        compiled = torch.compile(model)
        assert_same(outcome(compiled, layers, x), outcome(model, layers, x))
        assert kept_by(compiled, layers, x) <= kept_by(model, layers, x) - 4 * x.nbytes
    assert routes() == ["traced"]


def test_a_counter_is_not_read_again_after_it_has_moved_on():
    def counted(count, x):
        count += 1
        return x * count.float()

    check(counted, torch.tensor(1, device="keel"), leaf(64))


def test_bad_settings_and_bad_programs_raise():
    with pytest.raises(RuntimeError, match="Unrecognized mode"):
        torch.compile(lambda x: -x, backend="keel", mode="fastest")(randn(2))
    rows = torch.compile(lambda x, i: x[i])(randn(3), torch.tensor([3], device="keel"))
    with pytest.raises(IndexError, match="out of bounds"):
        rows.cpu()


def test_cpu_graphs_go_to_inductor(monkeypatch, routes):
    from torch._inductor import compile_fx
    from torch_keel.compiler import backend

    seen = []
    monkeypatch.setattr(backend, "_has_cpp_compiler", lambda: True)
    monkeypatch.setattr(
        compile_fx, "compile_fx", lambda graph, inputs, **options: seen.append(options) or graph
    )

    @torch.compile(mode="max-autotune")
    def with_a_piece_on_the_cpu(x):
        x = x.cpu() + 1
        torch._dynamo.graph_break()
        return x * 2

    assert with_a_piece_on_the_cpu(torch.ones(2, device="keel")).tolist() == [4, 4]
    assert (seen, routes()) == ([], ["traced"] * 2)
    assert with_a_piece_on_the_cpu(torch.ones(2)).tolist() == [4, 4]
    assert seen[0]["config_patches"]["max_autotune"]
    assert routes() == ["traced"] * 2


def test_needs_no_compiler_and_is_not_imported_with_the_package():
    source = """
        import sys
        assert "torch._dynamo" not in sys.modules
        sys.modules["triton"] = None

        class Model(torch.nn.Linear):
            def forward(self, x):
                scale = torch.ones(2).sum()
                torch._dynamo.graph_break()
                return super().forward(x) * scale

        model, x = Model(4, 2).to("keel"), torch.ones(3, 4, device="keel")
        want = model(x)
        model.compile()
        print(torch.equal(model(x), want))
    """
    assert run_python(source, PATH="", CXX="absent") == "True"
