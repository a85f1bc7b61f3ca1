import math

import pytest
import torch
import torch.nn.functional as F
from oracle import REALS, assert_matches
from processes import run_python

COUNT = 20_000


def filled(method, *args, dtype=torch.float32):
    return lambda device: getattr(torch.empty(COUNT, dtype=dtype, device=device), method)(*args)


def sampled(function, *parameters):
    return lambda device: function(*(torch.full((COUNT,), p, device=device) for p in parameters))


def dirichlet(concentration):
    return torch._sample_dirichlet(torch.stack([concentration, 2 * concentration], 1))[:, 0]


DRAWS = {
    "uniform": filled("uniform_", -2, 5),
    "normal": filled("normal_", 1, 3),
    "normal bf16": filled("normal_", dtype=torch.bfloat16),
    "log normal": filled("log_normal_", 0.5, 0.7),
    "exponential": filled("exponential_", 2.5),
    "geometric": filled("geometric_", 0.2, dtype=torch.int64),
    "cauchy": filled("cauchy_", 1, 2),
    "bernoulli": filled("bernoulli_", 0.3),
    "integers": filled("random_", -3, 8, dtype=torch.int64),
    "wide integers": filled("random_", -(2**63), None, dtype=torch.int64),
    "bytes": filled("random_", dtype=torch.uint8),
    "bernoulli tensor": sampled(torch.bernoulli, 0.8),
    "normal tensors": sampled(torch.normal, 2.0, 0.5),
    "dirichlet": sampled(dirichlet, 0.7),
    "dropout": sampled(lambda x: F.dropout(x, 0.25), 3.0),
    "rrelu": sampled(lambda x: F.rrelu(x, 0.1, 0.4, training=True), -2.0),
    "multinomial": lambda device: torch.arange(5.0, device=device).multinomial(COUNT, True),
    "second choice": lambda d: torch.arange(5.0, device=d).expand(COUNT, 5).multinomial(2)[:, 1],
}
DRAWS |= {f"poisson {rate}": sampled(torch.poisson, rate) for rate in (0.0, 0.3, 9.0, 11.0, 3e6)}
DRAWS |= {f"gamma {shape}": sampled(torch._standard_gamma, shape) for shape in (0.1, 1.0, 7.5, 1e5)}
DRAWS |= {
    f"binomial {n} {p}": sampled(torch.binomial, n, p)
    for n, p in ((5.0, 0.4), (1000.0, 0.003), (30.0, 0.6), (1e6, 0.2), (7.0, 1.0))
}


def distance_between(first, second):
    """The two-sample Kolmogorov-Smirnov statistic."""
    first, second = (each.cpu().double().sort().values for each in (first, second))
    points = torch.cat([first, second])
    below = [torch.searchsorted(each, points, right=True) / len(each) for each in (first, second)]
    return (below[0] - below[1]).abs().max()


@pytest.mark.parametrize("name", DRAWS)
def test_distribution_is_the_cpus(name):
    got, want = DRAWS[name]("keel"), DRAWS[name]("cpu")
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    # Equal distributions pass this bound but for one time in 100,000.
    assert distance_between(got, want) < 2.47 * math.sqrt(2 / COUNT)


@pytest.mark.modes
@pytest.mark.parametrize("name", ["uniform", "dropout", "integers", "poisson 11.0"])
def test_state_restores_and_advances(name):
    state = torch.keel.get_rng_state()
    first, second = DRAWS[name]("keel").cpu(), DRAWS[name]("keel").cpu()
    torch.keel.set_rng_state(state)
    assert torch.equal(DRAWS[name]("keel").cpu(), first)
    assert not torch.equal(first, second)


def test_philox_gives_the_published_answer():
    # Random123's known answer for a zero key and counter, two words to each integer.
    words = torch.empty(2, dtype=torch.int64, device="keel").random_(-(2**63), None).tolist()
    assert [word + 2**63 for word in words] == [0xE169C58D6627E8D5, 0x9B00DBD8BC57AC4C]


def test_neighbours_and_successive_draws_are_uncorrelated():
    first, second = (torch.randn(COUNT, device="keel").cpu() for _ in range(2))
    rows = torch.stack([first, second, *(first.roll(lag) for lag in (1, 2, 4, 1024))])
    assert (torch.corrcoef(rows) - torch.eye(6)).abs().max() < 5 / math.sqrt(COUNT)


@pytest.mark.modes
def test_values_do_not_depend_on_strides():
    canvas = torch.zeros(7, 12, device="keel")
    results = []
    for target in (canvas.new_empty(5, 7), canvas.new_empty(36)[1:].view(5, 7), canvas.t()[1:11:2]):
        torch.manual_seed(3)
        results.append(target.normal_().cpu())
    assert all(torch.equal(result, results[0]) for result in results)
    assert canvas.cpu().count_nonzero() == 35


def test_an_explicit_generator_leaves_the_default_alone():
    state = torch.keel.get_rng_state()
    draws = [
        torch.randperm(50, generator=torch.Generator("keel").manual_seed(seed), device="keel").cpu()
        for seed in (5, 5, 6)
    ]
    assert torch.equal(draws[0], draws[1]) and not torch.equal(draws[0], draws[2])
    assert torch.equal(draws[0].sort().values, torch.arange(50))
    assert torch.equal(torch.keel.get_rng_state(), state)
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, generator=torch.Generator(), device="keel")


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_uniform_excludes_its_upper_end(dtype):
    values = torch.rand(COUNT, dtype=dtype, device="keel").cpu()
    assert values.min() >= 0 and values.max() < 1


def test_certain_events():
    target = torch.empty(COUNT, dtype=torch.bool, device="keel")
    assert target.bernoulli_(1).cpu().all() and not target.bernoulli_(0).cpu().any()


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_dropout_uses_one_mask_in_both_passes(dtype):
    x = (torch.rand(4, 6, 5, 5) + 1).to("keel", dtype, memory_format=torch.channels_last)
    out = F.dropout(x.requires_grad_(), 0.2)
    out.backward(torch.ones_like(out))
    assert out.stride() == x.stride()
    scaled_mask = (out.cpu() != 0).to(dtype) * 1.25
    assert_matches((out, x.grad), (x.cpu() * scaled_mask, scaled_mask))


@pytest.mark.parametrize("count", [1, 3, 500])
def test_multinomial_never_draws_what_has_no_weight(count):
    weights = torch.rand(8, 3000) ** 20 * torch.tensor([1e-30, 1e30]).repeat(4)[:, None]
    weights[:, torch.rand(3000) < 0.9] = 0
    drawn = weights.to("keel").multinomial(count, replacement=count > 3).cpu()
    assert weights.gather(1, drawn).gt(0).all()


def test_bad_parameters_raise():
    def on_keel(*values):
        return torch.tensor(values, device="keel")

    for bad in (-1.0, float("nan"), float("inf")):
        with pytest.raises(RuntimeError, match="probability tensor contains"):
            on_keel(2.0, bad).multinomial(1)
    for call in (
        lambda: on_keel([1.0, 1.0], [0.0, 0.0]).multinomial(2, True),
        lambda: on_keel(1.0, 1.0).multinomial(3),
        lambda: on_keel(0.5, 1.5).bernoulli(),
        lambda: torch.poisson(on_keel(-1.0)),
        lambda: on_keel(1.0).uniform_(2, 1),
        lambda: on_keel(1.0).expand(3).normal_(),
        lambda: on_keel(1).normal_(),
        lambda: on_keel(1).byte().random_(300),
        lambda: torch.randperm(300, dtype=torch.uint8, device="keel"),
    ):
        with pytest.raises(RuntimeError):
            call()


def test_gamma_gradient_is_the_derivative_at_a_fixed_quantile():
    shape = torch.logspace(-1.3, 1.25, 12).repeat(30)
    x = torch._standard_gamma(shape).clamp(min=1e-20)
    a, exact = shape.double(), x.double()
    slope = (torch.igamma(a * (1 + 1e-5), exact) - torch.igamma(a * (1 - 1e-5), exact)) / (2e-5 * a)
    want = -slope / torch.distributions.Gamma(a, 1.0).log_prob(exact).exp()
    got = torch._standard_gamma_grad(shape.to("keel"), x.to("keel"))
    assert_matches(got, want.float(), (1e-4, 0))


def test_beta_gradient_is_the_derivative_at_a_fixed_quantile():
    # With a second shape of 1 the distribution function is x ** a, and with 2 it is
    # x ** a * (1 + a * (1 - x)).
    a, x = torch.logspace(-1, 2.5, 10).repeat(20).double(), torch.rand(200).double()
    x = (x ** (1 / a)).clamp(1e-20, 0.999).float().double()
    slopes = {1: -x * x.log() / a}
    slopes[2] = -x * (x.log() * (1 + a * (1 - x)) + 1 - x) / (a * (a + 1) * (1 - x))
    for b, slope in slopes.items():
        got = torch._dirichlet_grad(*(t.float().to("keel") for t in (x, a, a + b)))
        assert_matches(got, (slope / (1 - x)).float(), (3e-4, 0))


def test_gradients_follow_the_cpus_approximations():
    # The CPU's fitted formulas are themselves only good to a few parts in a thousand.
    shape = torch.logspace(-1, 3, 400)
    total = shape + shape[torch.randperm(400)]
    x = torch.distributions.Beta(shape, total - shape).sample().clamp(1e-20, 0.999)
    for function, args in (
        (torch._standard_gamma_grad, (shape, torch._standard_gamma(shape))),
        (torch._dirichlet_grad, (x, shape, total)),
    ):
        want = function(*(t.double() for t in args)).float()
        assert_matches(function(*(t.to("keel") for t in args)), want, (1e-2, 1e-30))


def test_keel_rng_cpu_draws_the_cpus_stream():
    source = """
        import torch.nn.functional as F

        def draws(device):
            torch.manual_seed(4)
            x = torch.linspace(0.1, 0.9, 60).view(6, 10).to(device)
            own = torch.Generator(device).manual_seed(9)
            return [
                torch.randn(40, device=device), torch.rand(5, generator=own, device=device),
                torch.randint(9, (7,), device=device), torch.randperm(20, device=device),
                x.clone().t().normal_(), x.clone().exponential_(), x.bernoulli(), x.multinomial(3),
                torch.normal(x, x), torch.poisson(x), torch._standard_gamma(x),
                F.dropout(x, 0.5), F.dropout(x.t(), 0.5), F.rrelu(-x, training=True),
                torch.rand(3, generator=own, device=device),
            ]

        for i, (got, want) in enumerate(zip(draws("keel"), draws("cpu"))):
            assert got.is_keel and torch.equal(got.cpu(), want), i
        print(torch.keel.stats()["cpu_fallbacks"])
    """
    assert run_python(source, KEEL_RNG="cpu", KEEL_FALLBACK="error") == "0"
