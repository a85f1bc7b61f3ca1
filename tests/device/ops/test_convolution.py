import random

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, check, copy_to, gapped
from overrides import tuned
from torch_keel import _C

# The largest error, as a share of the result's root mean square. A half is rounded once, and its
# largest elements are about five times that mean.
ERRORS = {torch.float32: 2e-5, torch.float16: 5 * 2**-11, torch.bfloat16: 5 * 2**-8}
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def convolve(x, weight, bias, transposed, options):
    name = f"conv{'_transpose' if transposed else ''}{x.dim() - 2}d"
    return getattr(F, name)(x, weight, bias, **options)


def compare(x_shape, weight_shape, dtype=torch.float32, last=False, error=None, **options):
    """The result and all three gradients are those of float64, and in the input's format."""
    transposed = options.pop("transposed", False)
    outputs = weight_shape[1] * options.get("groups", 1) if transposed else weight_shape[0]
    layout = CHANNELS_LAST[len(x_shape)] if last else torch.contiguous_format
    x, weight, bias = (torch.randn(shape).to(dtype) for shape in (x_shape, weight_shape, outputs))
    exact = [t.double().requires_grad_() for t in (x, weight, bias)]
    want = convolve(*exact, transposed, options)
    upstream = torch.randn(want.shape).to(dtype)
    wanted = (want, *torch.autograd.grad(want, exact, upstream.double()))

    x, weight, upstream = (t.to(memory_format=layout) for t in (x, weight, upstream))
    leaves = [copy_to(t, "keel").requires_grad_() for t in (x, weight, bias)]
    got = convolve(*leaves, transposed, options)
    results = (got, *torch.autograd.grad(got, leaves, copy_to(upstream, "keel")))
    names = ("output", "input", "weight", "bias")
    for name, actual, expected in zip(names, results, wanted, strict=True):
        assert (actual.dtype, actual.shape) == (dtype, expected.shape), name
        assert name == "bias" or actual.is_contiguous(memory_format=layout), name
        scale = expected.square().mean().sqrt().clamp(min=1)
        difference = (actual.detach().cpu().double() - expected).abs().max()
        assert difference <= (error or ERRORS[dtype]) * scale, name


def random_case(rng):
    axes, groups = rng.choice((1, 2, 2, 3)), rng.choice((1, 1, 2, 3))
    transposed = rng.random() < 0.5
    inputs, outputs = rng.choice((1, 2, 5, 8)), rng.choice((1, 2, 5, 18))
    kernel, stride, dilation, padding = (
        [rng.randint(low, high) for _ in range(axes)]
        for low, high in ((1, 4), (1, 3), (1, 3), (0, 3))
    )
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    excess = [(k - 1) * d - 2 * p for k, d, p in zip(kernel, dilation, padding, strict=True)]
    if transposed:
        sizes = [max(-e, 0) + rng.randint(1, 4) for e in excess]
        limits = map(max, stride, dilation)
        options["output_padding"] = [rng.randrange(limit) for limit in limits]
        weight_shape = (groups * inputs, outputs, *kernel)
    else:
        sizes = [max(e, 0) + rng.randint(1, 6) for e in excess]
        weight_shape = (groups * outputs, inputs, *kernel)
    options |= {"transposed": transposed, "last": axes > 1 and rng.random() < 0.4}
    return (rng.randint(1, 3), groups * inputs, *sizes), weight_shape, options


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.modes), *range(1, 8)])
def test_random_options(seed):
    rng = random.Random(seed)
    for _ in range(12):
        x_shape, weight_shape, options = random_case(rng)
        print(x_shape, weight_shape, options)
        compare(x_shape, weight_shape, **options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_accumulate_in_float32(dtype):
    compare((4, 24, 12, 12), (8, 24, 3, 3), dtype=dtype, padding=1)
    compare((2, 6, 9, 9), (6, 1, 3, 3), dtype=dtype, groups=6)


@pytest.mark.parametrize("last", [False, True])
def test_pointwise_filter(last):
    compare((3, 20, 5, 4), (12, 20, 1, 1), last=last)
    compare((3, 20, 5, 4), (12, 20, 1, 1), last=last, stride=2)
    compare((5, 20, 1, 1), (12, 20, 1, 1), last=last)


def test_filter_that_mostly_meets_padding():
    compare((3, 8, 1, 2), (6, 8, 5, 5), padding=2)
    compare((3, 8, 1, 1), (6, 8, 2, 2), padding=4, dilation=7, stride=2)


REPACKED = {"conv_repack": 1}
# The kernels that only a GPU chooses by itself, each in the smallest case that reaches it.
GPU_PATHS = {
    "shared tap": ({"tile_splits": 1}, (2, 32, 6, 6), (40, 32, 3, 3), {"padding": 1}),
    "split sums": ({"tile_splits": 3}, (3, 21, 7, 5), (18, 21, 2, 3), {}),
    "phases": ({}, (2, 40, 7, 8), (40, 20, 3, 3), {"stride": 2, "padding": 1, "groups": 2}),
    "channels last": ({"tile_splits": 2}, (2, 32, 5, 6), (12, 32, 3, 3), {"last": True}),
    "matrix cores": ({}, (2, 24, 5, 5), (20, 24, 3, 3), {"padding": 1, "dtype": torch.float16}),
    "matrix cores, channels last": (
        {"tile_splits": 1},
        (2, 24, 4, 5, 5),
        (24, 24, 2, 3, 3),
        {"padding": 1, "dtype": torch.float16, "last": True},
    ),
    "matrix cores, by way of channels last": (
        {"tile_splits": 1, **REPACKED},
        (2, 64, 5, 6),
        (80, 32, 3, 2),
        {"stride": (1, 2), "padding": 1, "groups": 2, "dtype": torch.float16},
    ),
    "one tile": ({}, (4, 1, 24, 20), (20, 1, 3, 3), {}),
    "pointwise": ({"tile_splits": 1}, (3, 24, 2, 6), (24, 24, 1, 1), {}),
    "first layer": ({}, (2, 3, 19, 12), (20, 3, 7, 7), {"stride": 2, "padding": 3}),
    "depthwise": ({}, (2, 18, 9, 7), (18, 1, 3, 3), {"groups": 18, "padding": 1, "last": True}),
    "depthwise in quads": (
        {},
        (2, 12, 11, 7),
        (12, 1, 5, 3),
        {"groups": 12, "padding": 1, "last": True, "dtype": torch.bfloat16},
    ),
    "depthwise in strips": ({}, (3, 3, 23, 6), (6, 1, 7, 7), {"groups": 3, "padding": 3}),
    "strided strips": ({"conv_sums": 10}, (2, 3, 21, 9), (2, 3, 5, 3), {"stride": 2, "last": True}),
    "folded rows": (
        {"tile_splits": 2, **REPACKED},
        (2, 3, 9, 13),
        (19, 3, 3, 5),
        {"stride": 2, "padding": (1, 3), "dtype": torch.float16},
    ),
    "folded rows, flipped": (
        {"tile_splits": 1, **REPACKED},
        (2, 3, 5, 6),
        (3, 10, 2, 3),
        {"dilation": 2, "transposed": True, "last": True},
    ),
    "skipped pixels": (REPACKED, (2, 8, 7, 9), (12, 8, 1, 1), {"stride": 2}),
    "aligned taps": ({}, (2, 20, 24), (20, 20, 3), {"dilation": 4, "padding": 8}),
}


@pytest.mark.parametrize(
    "path", [pytest.param(p, marks=pytest.mark.modes) if p == "phases" else p for p in GPU_PATHS]
)
def test_gpu_paths(path):
    choices, x_shape, weight_shape, options = GPU_PATHS[path]
    with as_gpu(choices, options):
        compare(x_shape, weight_shape, **options)


@pytest.mark.parametrize("path", ["depthwise in strips", "folded rows"])
def test_zeros_that_fill_a_piece_or_strip_never_meet_an_infinity(path):
    choices, x_shape, weight_shape, options = GPU_PATHS[path]
    rest = {name: value for name, value in options.items() if name != "dtype"}
    x, weight = torch.rand(x_shape), 0.1 + torch.rand(weight_shape)
    x[0, 2, -5, -2] = torch.inf

    def both(x, weight):
        result = F.conv2d(x, weight.requires_grad_(), **rest)
        return result, *torch.autograd.grad(result, weight, torch.ones_like(result))

    want = both(x.double(), weight.double())
    dtype = options.get("dtype", torch.float32)
    with as_gpu(choices, options):
        got = both(x.to("keel", dtype), weight.to("keel", dtype))
    assert_matches(got, [t.to(dtype) for t in want])


def as_gpu(choices, options):
    device = torch.keel.get_device_properties()
    if device.is_software:  # where large tiles are slow to compile
        side, k, part = (16, 16, 8) if "dtype" in options and device.matrix_shapes else (32, 8, 4)
        choices = {"tile_m": side, "tile_n": side, "tile_k": k, "tile_stages": 2, **choices}
        choices |= {"tile_part_m": part, "tile_part_n": part}
    return tuned(tile_as_gpu=1, **choices)


@pytest.mark.parametrize(
    ("patch", "taps", "error"),
    [(2, 3, 5e-6), pytest.param(4, 3, 2e-5, marks=pytest.mark.modes), (2, 5, 2e-5), (4, 5, 6e-5)],
)
def test_winograd_error_is_bounded(patch, taps, error):
    with tuned(conv_winograd=patch):
        compare((3, 64, 11, 10), (20, 64, taps, taps), padding=1, error=error)


@pytest.mark.parametrize("last", [False, True])
def test_winograd_in_chunks(last):
    with tuned(conv_winograd=4, conv_scratch_bytes=2**18):
        compare((5, 8, 30, 36), (12, 8, 3, 3), padding=1, last=last)


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_winograd_needs_a_lower_precision(precision):
    x = torch.randn(2, 64, 24, 24, device="keel", requires_grad=True)
    if not torch.keel.get_device_properties().is_software:
        x = x.repeat(16, 1, 2, 2)
    weight = torch.randn(64, 64, 3, 3, device="keel", requires_grad=True)
    torch.set_float32_matmul_precision(precision)
    _C.start_profile()
    try:
        F.conv2d(x, weight, padding=1).sum().backward()
    finally:
        transforms = sum("winograd_out" in kernel[0] for kernel in _C.stop_profile())
        torch.set_float32_matmul_precision("highest")
    assert transforms == 0 if precision == "highest" else transforms >= 3


def stripes(count):
    """Noisy images of stripes, and which of four directions they run in."""
    labels = torch.randint(4, (count,))
    angles = (labels * torch.pi / 4)[:, None, None]
    rows, columns = torch.meshgrid(torch.arange(8.0), torch.arange(8.0), indexing="ij")
    waves = 1.5 * (rows * angles.cos() + columns * angles.sin()) + 6 * torch.rand(count, 1, 1)
    return waves.sin()[:, None] + 2 * torch.randn(count, 4, 8, 8), labels


def train_on_stripes(patch):
    """The losses, the accuracy on new images, and how many kernels of a step are Winograd's."""
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(4, 8, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 3)]
    head = [torch.nn.ReLU(), torch.nn.AvgPool2d(6), torch.nn.Flatten(), torch.nn.Linear(8, 4)]
    model = torch.nn.Sequential(*layers, *head).to("keel")
    optimizer = torch.optim.Adam(model.parameters(), 0.02)

    def step():
        images, labels = (tensor.to("keel") for tensor in stripes(32))
        loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    with tuned(conv_winograd=patch):
        losses = torch.stack([step() for _ in range(50)]).cpu()
        _C.start_profile()
        step()
        transforms = sum("winograd_out" in kernel[0] for kernel in _C.stop_profile())
        images, labels = stripes(400)
        guesses = model(images.to("keel")).argmax(1).cpu()
    return losses, (guesses == labels).float().mean().item(), transforms


def test_winograd_trains_as_well_as_direct_convolution():
    direct_losses, direct_accuracy, transforms = train_on_stripes(patch=0)
    assert transforms == 0
    assert direct_accuracy > 0.8
    for patch in (2, 4):
        losses, accuracy, transforms = train_on_stripes(patch)
        assert transforms == 5  # two results, two filter gradients and one input gradient
        torch.testing.assert_close(losses[:10], direct_losses[:10], rtol=1e-3, atol=0)
        assert accuracy >= direct_accuracy - 0.02


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "options"),
    [
        ((16, 3, 64, 64), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((2, 128, 50, 67), (128, 128, 3, 3), {"padding": 1}),
        ((64, 128, 8, 8), (256, 128, 3, 3), {"stride": 2, "padding": 1}),
        ((2, 512, 25, 34), (128, 512, 1, 1), {"last": True}),
        ((64, 32, 14, 14), (32, 1, 4, 4), {"stride": 2, "padding": 1, "transposed": True}),
        ((8, 96, 28, 28), (96, 1, 7, 7), {"padding": 3, "groups": 96}),
        ((8, 128, 28, 28), (128, 128, 3, 3), {"padding": 1, "dtype": torch.float16}),
        ((8, 20, 28, 28), (128, 20, 3, 3), {"padding": 1, "dtype": torch.float16}),
        ((8, 128, 28, 28), (128, 128, 3, 3), {"stride": 2, "dtype": torch.bfloat16, "last": True}),
        ((8, 3, 96, 96), (64, 3, 7, 7), {"stride": 2, "padding": 3, "dtype": torch.float16}),
        ((8, 3, 64, 64), (96, 3, 4, 4), {"stride": 4, "dtype": torch.bfloat16, "last": True}),
        ((8, 96, 27, 27), (96, 1, 7, 7), {"padding": 3, "groups": 96, "last": True}),
        ((4, 16, 40, 40), (16, 1, 13, 13), {"padding": 6, "groups": 16}),
        ((8, 128, 14, 14), (250, 128, 1, 1), {"dtype": torch.float16}),
        ((4, 64, 2000), (64, 64, 3), {"dilation": 8, "padding": 8, "dtype": torch.bfloat16}),
        ((4, 64, 9, 9), (64, 36, 4, 4), {"stride": 2, "transposed": True, "dtype": torch.float16}),
        ((2, 32, 8, 12, 12), (32, 32, 3, 3, 3), {"padding": 1, "dtype": torch.bfloat16}),
    ],
)
def test_layers_of_real_size(x_shape, weight_shape, options):
    compare(x_shape, weight_shape, **options)


def test_more_than_65535_channels():
    compare((1, 2, 5), (66_001, 2, 2), error=1e-4)
    compare((1, 66_001, 3), (66_001, 1, 2), groups=66_001)


@pytest.mark.modes
@pytest.mark.parametrize("function", [F.conv2d, F.conv_transpose2d])
def test_any_strides(function):
    x, weight, bias = (torch.randn(s, requires_grad=True) for s in ((2, 6, 5, 7), (6, 6, 3, 2), 6))
    check(function, gapped(x), gapped(weight), gapped(bias))
    check(lambda x, w: function(x.mT, w[:, :1].expand(6, 6, 3, 2)), x, weight)
    check(lambda x, w: function(x[1], w), x, weight)


def test_either_argument_chooses_channels_last():
    x, weight = torch.randn(2, 4, 5, 5), torch.randn(6, 4, 3, 3)
    last = torch.channels_last
    for pair in ((x.to(memory_format=last), weight), (x, weight.to(memory_format=last))):
        got = F.conv2d(*(copy_to(t, "keel") for t in pair))
        assert got.is_contiguous(memory_format=last)
        assert_matches(got, F.conv2d(*pair))


def test_nan_and_infinity_reach_only_their_windows():
    x, weight = torch.randn(2, 5, 7, 7), torch.rand(6, 5, 3, 3)
    x[0, 4, 0, 6], x[1, 0, 3, 3] = torch.inf, torch.nan
    check(F.conv2d, x, weight, padding=1)
    check(F.conv_transpose2d, x, weight.transpose(0, 1), stride=2)


def test_empty_batch():
    x, weight = torch.randn(0, 4, 5, 5), torch.randn(6, 4, 3, 3)
    check(F.conv2d, x.requires_grad_(), weight.requires_grad_())


@pytest.mark.parametrize("which", range(3))
def test_only_the_gradients_asked_for(which):
    tensors = [torch.randn(shape) for shape in ((2, 6, 3, 3), (2, 4, 5, 5), (6, 4, 3, 3))]
    options = ([6], [1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    mask = [i == which for i in range(3)]
    got = torch.ops.aten.convolution_backward(*(t.to("keel") for t in tensors), *options, mask)
    assert [t is not None for t in got] == mask
    assert_matches(got[which], torch.ops.aten.convolution_backward(*tensors, *options, mask)[which])


def test_gradient_penalty():
    def slope(x, weight):
        y = F.conv2d(x, weight, stride=2, padding=1)
        return torch.autograd.grad(y, x, y, create_graph=True)[0]

    x, weight = torch.randn(2, 3, 7, 6), 0.2 * torch.randn(5, 3, 3, 3)
    check(slope, x.requires_grad_(), weight.requires_grad_())


@pytest.mark.fallback
@pytest.mark.filterwarnings("ignore:.*CPU")
@pytest.mark.parametrize("dtype", [torch.float64, torch.int64])
def test_other_types_take_the_counted_fallback(dtype):
    shapes = ((2, 3, 6), (4, 3, 2), (4,))
    tensors = [torch.randint(-4, 5, shape).to(dtype) for shape in shapes]
    before = torch.keel.stats()["cpu_fallbacks"]
    tensors = [t.requires_grad_(dtype.is_floating_point) for t in tensors]
    check(F.conv1d, *tensors, tolerance=(1e-12, 1e-12))
    assert torch.keel.stats()["cpu_fallbacks"] > before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: F.conv2d(x, w.half()), "should be the same"),
        (lambda x, w: F.conv2d(x, w, w.new_zeros(4).half()), "should be the same"),
        (lambda x, w: F.conv2d(x, w.cpu()), "same device"),
        (lambda x, w: F.conv2d(x, w, dilation=0), "dilation"),
        (lambda x, w: F.conv2d(x, w, dilation=3), "Kernel size"),
        (lambda x, w: F.conv2d(x, w[:, :, :0]), "kernel size|should be greater than"),
        (lambda x, w: F.conv_transpose2d(x, w, output_padding=1), "output padding"),
        (lambda x, w: F.conv_transpose2d(x, w, padding=4), "too small"),
        (lambda x, w: torch.nn.grad.conv2d_weight(x, w.shape, x), "grad_output of size"),
    ],
)
def test_bad_arguments_raise(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(torch.zeros(1, 4, 5, 5, device="keel"), torch.zeros(4, 4, 3, 3, device="keel"))
