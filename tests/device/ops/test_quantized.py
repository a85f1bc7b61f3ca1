"""Quantized blocks, products with quantized weights, and optimizers with 8-bit states."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, check, gapped
from overrides import tiles
from torch.utils._pytree import tree_map_only

keel = torch.ops.keel

# Like FP4's, it does not rise and has two zeros. Its products with SCALES are exact in any type.
TABLE = torch.tensor([0, 1, 5, 8, 4, 6, 2, 3, 0, -1, -5, -8, -4, -6, -2, -3]) / 8
SCALES = torch.tensor([0.5, 1.0, 2.0, 3.0])
SIGNED = torch.linspace(-1, 1, 256) ** 3
UNSIGNED = torch.linspace(0, 1, 256) ** 2


def on_keel(*values):
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to("keel"), values)


def whole_numbers(*shape, dtype=torch.float32):
    return torch.randint(-4, 5, shape).to(dtype)


def in_pairs(codes):
    codes = F.pad(codes.flatten(), (0, codes.numel() % 2)).to(torch.uint8)
    return codes[::2] << 4 | codes[1::2]


def spread(scales, block_size, count):
    return scales.repeat_interleave(block_size)[:count]


def quantized(values, table, block_size):
    """The codes, one to an element, and the scales."""
    values = values.flatten().float()
    scales = F.pad(values, (0, -len(values) % block_size)).view(-1, block_size).abs().amax(1)
    scaled = values * spread(1 / scales.clamp(min=1e-37), block_size, len(values))
    rising, order = table.sort(stable=True)
    return order[torch.bucketize(scaled, (rising[1:] + rising[:-1]) / 2)], scales


@pytest.mark.modes
@pytest.mark.parametrize(
    ("table", "dtype", "block_sizes"),
    [(TABLE, torch.bfloat16, (32, 64, 4096)), (SIGNED, torch.float32, (1, 100, 256))],
    ids=["4 bits", "8 bits"],
)
def test_blocks_take_the_nearest_codes_and_give_their_values(table, dtype, block_sizes):
    values = torch.randn(3, 1667).to(dtype)
    values[0, :256] = 0
    for block_size in block_sizes:
        codes, scales = quantized(values, table, block_size)
        got = keel._quantize_blocks(*on_keel(values, table), block_size)
        back = keel._dequantize_blocks(*got, *on_keel(table), block_size, values.shape, dtype)
        want = (table[codes] * spread(scales, block_size, len(codes))).to(dtype).view(3, -1)
        stored = in_pairs(codes) if len(table) == 16 else codes.to(torch.uint8)
        assert_matches((*got, back), (stored, scales, want), tolerance=(0, 0))


def check_4bit(m, n, k, dtype, transposed=True, nested=False, block_size=32):
    """The weights are [n, k]."""
    codes, blocks = torch.randint(16, (n, k)), math.ceil(n * k / block_size)
    stored = scales = SCALES[torch.randint(4, (blocks,))]
    more = ()
    if nested:
        stored = torch.randint(256, (blocks,), dtype=torch.uint8)
        outer, table = SCALES[torch.randint(3, (math.ceil(blocks / 256),))], whole_numbers(256)
        scales, more = table[stored.long()] * spread(outer, 256, blocks) + 1, (outer, table)
        more += (torch.tensor(1.0),)
    weights = TABLE[codes] * spread(scales, block_size, n * k).view(n, k)
    x = whole_numbers(m, k if transposed else n, dtype=dtype)
    bias = whole_numbers(n, dtype=dtype) if transposed else None
    want = x.float() @ weights.T + bias if transposed else x.float() @ weights
    arguments = (x, in_pairs(codes), (n, k), stored, TABLE, block_size, transposed, bias, *more)
    assert_matches(keel._multiply_4bit(*on_keel(*arguments)), want.to(dtype), tolerance=(0, 0))


def check_8bit(m, n, k, dtype, transposed=True):
    codes = torch.randint(-128, 128, (n, k), dtype=torch.int8)
    scales = SCALES[torch.randint(3, (n,))].to(dtype) / 64
    weights = codes * scales.float()[:, None]
    x = whole_numbers(m, k if transposed else n, dtype=dtype)
    if transposed:
        got, want = torch._weight_int8pack_mm(*on_keel(x, codes, scales)), x.float() @ weights.T
    else:
        got, want = keel._multiply_8bit(*on_keel(x, codes, scales), False), x.float() @ weights
    assert_matches(got, want.to(dtype), tolerance=(0, 0))


def check_affine(m, n, k, dtype, inner_k_tiles=2, group=32):
    codes = torch.randint(16, (n, k))
    scales, zeros = SCALES[torch.randint(4, (k // group, n))], whole_numbers(k // group, n)
    weights = (codes - 8) * scales.T.repeat_interleave(group, 1)
    weights += zeros.T.repeat_interleave(group, 1)
    x, both = whole_numbers(m, k, dtype=dtype), torch.stack([scales, zeros], -1).to(dtype)
    packed = torch._convert_weight_to_int4pack(in_pairs(codes).view(n, -1).keel(), inner_k_tiles)
    got = torch._weight_int4pack_mm(x.keel(), packed, group, both.keel())
    assert_matches(got, (x.float() @ weights.T).to(dtype), tolerance=(0, 0))


def check_bytes(m, n, k):
    a, b = (torch.randint(-128, 128, (lines, k), dtype=torch.int8) for lines in (m, n))
    a[0], b[0], b[0, 0] = -128, -128, 1  # an odd sum that fp32 cannot hold
    assert_matches(torch._int_mm(a.keel(), b.keel().T), a.int() @ b.int().T)
    assert_matches(torch._int_mm(a.keel(), b.T.contiguous().keel()), a.int() @ b.int().T)


@pytest.mark.modes
@pytest.mark.parametrize("transposed", [True, False])
def test_4bit_products(transposed):
    check_4bit(37, 72, 136, torch.bfloat16, transposed, nested=True)


def test_4bit_rows_that_start_inside_a_byte():
    check_4bit(3, 35, 37, torch.float32, block_size=64)
    check_4bit(3, 35, 37, torch.float32, False, block_size=64)


@pytest.mark.modes
def test_few_rows():
    check_4bit(1, 37, 4128, torch.bfloat16, nested=True, block_size=64)
    check_4bit(1, 300, 32, torch.bfloat16, nested=True)
    check_4bit(7, 38, 96, torch.float32)
    check_8bit(2, 37, 592, torch.float16)
    check_affine(1, 24, 256, torch.bfloat16, inner_k_tiles=8, group=64)


def test_pytorchs_packed_products():
    check_8bit(19, 37, 44, torch.bfloat16)
    check_8bit(19, 37, 44, torch.bfloat16, transposed=False)
    check_affine(19, 24, 128, torch.bfloat16, inner_k_tiles=4)


@pytest.mark.modes
def test_int8_products_are_exact():
    check_bytes(19, 37, 2104)


@pytest.mark.parametrize("registers", [None, 128], ids=["reading ahead", "lean"])
@pytest.mark.parametrize("matrix", [0, 1], ids=["fma", "matrix cores"])
def test_shared_memory_tiles(matrix, registers):
    device = torch.keel.get_device_properties()
    shape = None
    if device.is_software:  # its large tiles are slow to compile
        has_cores = matrix and device.matrix_shapes
        shape = (16, 32, 16, 16, 16, 1) if has_cores else (32, 32, 8, 4, 4, 2)
    with tiles(shape, as_gpu=1, matrix=matrix, splits=2, registers=registers):
        check_4bit(37, 72, 136, torch.float16, transposed=False)
        if registers is None:
            check_4bit(37, 72, 136, torch.float16)
            check_affine(19, 24, 128, torch.float16)


def test_packing_is_cudas():
    codes = torch.randint(16, (16, 128))
    got = torch._convert_weight_to_int4pack(in_pairs(codes).view(16, 64).keel(), 4).cpu()
    for band, slab, lane, word in ((0, 0, 0, 0), (1, 0, 13, 1), (1, 1, 31, 0)):
        row, first = 8 * band + lane // 4, 64 * slab + 32 * word + lane % 4 * 2
        nibbles = [int(got[band, slab, lane, word]) >> 4 * i & 15 for i in range(8)]
        assert nibbles == [codes[row, first + step] for step in (0, 8, 16, 24, 1, 9, 17, 25)]


def test_strides_and_empty_sizes():
    codes, scales = torch.randint(-128, 128, (37, 44), dtype=torch.int8), torch.rand(37) / 64
    x = whole_numbers(19, 44, dtype=torch.bfloat16)

    def product(x, codes, scales):
        if x.is_cpu:
            return (x.float() @ codes.float().T * scales).to(x.dtype)
        return torch._weight_int8pack_mm(x, codes, scales)

    check(product, gapped(x), gapped(codes), gapped(scales.bfloat16()))
    check(product, x[:0], codes, scales)
    check(product, x[:, :0], codes[:, :0], scales)


def test_a_scale_that_is_not_finite_spoils_only_its_row():
    scales = torch.tensor([1.0, torch.nan, torch.inf, 1.0]).repeat(18)
    x, codes = torch.ones(37, 32, dtype=torch.bfloat16), torch.full((72 * 16,), 0x33).byte()
    bias = x.new_zeros(72)
    got = keel._multiply_4bit(*on_keel(x, codes, (72, 32), scales, TABLE, 32, True, bias))
    assert_matches(got, (32 * scales).bfloat16().expand(37, -1))


def reference_step(rule, p, g, states, step, betas, alpha, eps, rate, decay):
    (b1, b2, b3), s = betas, states
    if rule in ("adam", "ademamix", "lion"):
        p = p * (1 - rate * decay)
    else:
        g = g + decay * p
    if rule in ("adam", "ademamix"):
        slow = [s[1].lerp(g, 1 - b3)] if rule == "ademamix" else []
        s = [s[0].lerp(g, 1 - b1), *slow, s[-1].lerp(g * g, 1 - b2)]
        root = (s[-1] / (1 - b2**step)).sqrt()
        change = (s[0] / (1 - b1**step) + alpha * sum(slow)) / (root + eps)
    elif rule == "lion":
        change, s = s[0].lerp(g, 1 - b1).sign(), [s[0].lerp(g, 1 - b2)]
    elif rule == "momentum":
        change, s = b1 * s[0] + g, [b1 * s[0] + g]
    else:
        s = [s[0].lerp(g * g, 1 - b1) if rule == "rmsprop" else s[0] + g * g]
        change = g / (s[0].sqrt() + eps)
    return p - rate * change, s


@pytest.mark.parametrize(
    ("rule", "tables", "coded"),
    [
        pytest.param("adam", [SIGNED, UNSIGNED], True, marks=pytest.mark.modes),
        ("adam", [SIGNED, UNSIGNED], False),
        ("ademamix", [SIGNED, SIGNED, UNSIGNED], True),
        ("lion", [SIGNED], True),
        ("momentum", [SIGNED], False),
        ("rmsprop", [UNSIGNED], False),
        ("adagrad", [UNSIGNED], False),
    ],
)
def test_optimizer_steps(rule, tables, coded):
    count, numbers = 1301, ((0.9, 0.99, 0.999), 2.0, 1e-3, 0.1, 0.2)
    p, g = torch.randn(count), torch.randn(count)
    codes = [torch.randint(256, (count,), dtype=torch.uint8) for _ in tables]
    scales = [torch.rand(6) + 0.5 for _ in tables]
    states = [
        t[c.long()] * spread(s, 256, count) for t, c, s in zip(tables, codes, scales, strict=True)
    ]
    want, new_states = reference_step(rule, p, 0.5 * g, states, 3, *numbers)

    tensors = on_keel(p, g, *((codes, scales, tables) if coded else (states, [], [])))
    keel._blockwise_step(rule, *tensors, *numbers, 0.5, 3)
    assert_matches(tensors[0], want)
    if not coded:
        assert_matches(tensors[2], new_states)
        return
    for i, table in enumerate(tables):
        codes, scales = quantized(new_states[i], table, 256)
        assert_matches(tensors[3][i], scales)
        # Rounding decides a value that lies halfway.
        differences = (tensors[2][i].cpu() - codes).abs()
        assert differences.max() <= 1 and differences.sum() <= 2


def test_sizes_that_do_not_fit_are_refused():
    x, codes, scales, table = on_keel(torch.ones(2, 64), torch.ones(256).byte(), SCALES, TABLE)
    eight = scales.repeat(2)
    for message, arguments in {
        "scales must be 8 elements": (x, codes, (8, 64), scales, table, 64),
        "must hold 256 bytes": (x, codes[1:], (8, 64), eight, table, 64),
        "last size must be 64": (x[:, 1:], codes, (8, 64), eight, table, 64),
        "power of two": (x, codes, (8, 64), eight, table, 65),
        "not Double": (x.double(), codes, (8, 64), eight, table, 64),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            keel._multiply_4bit(*arguments, True)
    with pytest.raises(RuntimeError, match="do not fit scales and zeros"):
        torch._weight_int4pack_mm(x, codes.view(torch.int32).view(1, 2, 32, 1), 32, scales)
    numbers = ((0.9, 0.9, 0.9), 0, 1e-8, 0.1, 0, 1, 1)
    with pytest.raises(ValueError, match="has 2 states"):
        keel._blockwise_step("adam", x, x.clone(), [x.clone()], [], [], *numbers)
    with pytest.raises(RuntimeError, match="a state must be 128 elements"):
        keel._blockwise_step("lion", x, x.clone(), [scales], [], [], *numbers)
