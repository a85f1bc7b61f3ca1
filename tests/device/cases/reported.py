"""Things that young GPU back ends got wrong, as small cases Keel must get right.

Each `case_` function builds fixed inputs on the CPU, moves them to `device` and
returns its results. The same function on "cpu" is the reference. Cases about
randomness, raising or memory assert the property themselves.

Each docstring names the public GitHub issue or pull request the case started
from. The code is new, and most cases also cover the bug's close relatives.
"""

from __future__ import annotations

import copy
import gc
import io
import mmap
import pickle
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Case = Callable[[str], object]
NAN, INF = float("nan"), float("inf")
MIB = 2**20


def tolerance(rtol: float, atol: float) -> Callable[[Case], Case]:
    """Replace the runner's default floating-point tolerance for one case."""

    def attach(case: Case) -> Case:
        vars(case)["tolerance"] = (rtol, atol)
        return case

    return attach


def _rng() -> torch.Generator:
    return torch.Generator().manual_seed(1234)


def _randn(rng: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=rng)


def _leaf(x: Tensor, device: str) -> Tensor:
    return x.to(device, copy=True).requires_grad_()


def _init(rng: torch.Generator, module: nn.Module) -> None:
    with torch.no_grad():
        for p in module.parameters():
            p.copy_(0.3 * _randn(rng, *p.shape))


def _with_grads(rng: torch.Generator, out: Tensor, *leaves: Tensor) -> list[Tensor]:
    """Return `out`, then each leaf's gradient for a non-uniform upstream one."""
    upstream = _randn(rng, *out.shape).to(out.dtype).to(out.device)
    return [out, *torch.autograd.grad(out, leaves, upstream)]


def _memory(device: str) -> tuple[int, int]:
    """Return (resident bytes of the process, bytes allocated on the device)."""
    gc.collect()
    module = torch.get_device_module(device)
    module.synchronize()
    allocated = 0 if device == "cpu" else module.memory_allocated()
    statm = Path("/proc/self/statm")  # Linux only; elsewhere this figure is 0
    pages = int(statm.read_text().split()[1]) if statm.exists() else 0
    return pages * mmap.PAGESIZE, allocated


def _stays_flat(device: str, step: Callable[[int], None], steps: int) -> bool:
    """Warm up for `steps` steps; twice as many again must not grow memory."""
    for i in range(steps):
        step(i)
    before = _memory(device)
    for i in range(steps, 3 * steps):
        step(i)
    after = _memory(device)
    resident, allocated = after[0] - before[0], after[1] - before[1]
    assert resident < 16 * MIB, f"the process grew by {resident} bytes"
    assert allocated < 64 * 1024, f"device memory grew by {allocated} bytes"
    return True


def _raises(action: Callable[[], object]) -> bool:
    try:
        action()
    except NotImplementedError:
        raise
    except RuntimeError:
        return True
    return False


# Views and copies


def case_optimizers_on_transposed_weight(device: str) -> object:
    """Optimizers update a transposed weight in place (pytorch#118115)."""
    rng = _rng()
    results = []
    for make in (torch.optim.Adam, torch.optim.RMSprop, torch.optim.Adagrad):
        for foreach in (False, True):
            base = _randn(rng, 7, 5).to(device)
            weight = nn.Parameter(base.t())
            optimizer = make([weight], lr=0.05, foreach=foreach)
            for _ in range(3):
                weight.grad = _randn(rng, 7, 5).to(device).t()
                optimizer.step()
            results += [weight.detach(), base]
    return results


def case_out_argument_is_a_slice(device: str) -> object:
    """out= writes into a strided, offset view and nowhere else (pytorch#104832)."""
    rng = _rng()
    a, b = _randn(rng, 9, 13).to(device), _randn(rng, 13, 6).to(device)
    canvas = torch.full((12, 30), -7.0).to(device)
    torch.matmul(a, b, out=canvas[2:11, 3:9])
    torch.add(a[:, :6], b[0], out=canvas[1:10, 11:23:2])
    torch.sum(a, dim=1, out=canvas[3:, 27])
    return canvas


def case_copy_between_gapped_views(device: str) -> object:
    """Copies to and from the host leave a view's gaps alone (pytorch#189961)."""
    source = torch.arange(48.0).reshape(4, 12)
    host = torch.full((4, 12), -1.0)
    host[:, 1::3].copy_(source.to(device)[:, 1::3])
    target = torch.full((4, 12), -1.0).to(device)
    target[1:, ::3].copy_(source[1:, ::3])
    return host.tolist(), target


def case_non_blocking_upload(device: str) -> object:
    """A pageable source may be freed or reused once .to() returns (pytorch#189690)."""
    rng = _rng()
    uploads = []
    for size in (1, 5, 300, 70_000) * 3:
        batch = _randn(rng, size)
        uploads.append(batch.to(device, non_blocking=True, copy=True))
        del batch
        torch.full((size,), NAN)  # likely to land on the memory just freed
    staging = torch.empty(20_000)
    for i in range(8):
        staging.fill_(i)
        uploads.append(staging.to(device, non_blocking=True, copy=True))
    staging.fill_(NAN)
    return uploads


def case_copy_within_one_buffer(device: str) -> object:
    """Same-buffer copies work; partial or internal overlap raises (cltorch#48)."""
    x = torch.arange(40.0).to(device)
    x.copy_(x.view(40))
    x[:10].copy_(x[25:35])
    x[10:30:2].copy_(x[11:31:2])
    y = torch.arange(40.0).to(device)
    assert _raises(lambda: y[1:].copy_(y[:-1])), "a partial overlap was accepted"
    assert _raises(lambda: y[:1].expand(40).add_(x)), "an expanded output was accepted"
    return x, y


def case_saved_views_keep_offsets(device: str) -> object:
    """Views survive save, load, pickle, deepcopy and upload (pytorch#86052)."""
    host = torch.arange(60).reshape(6, 10) * 3 + 1
    base = host.to(device, copy=True)
    views = [base, base[4, 7], base[2:5, 1::4], base.t()[3:]]
    file = io.BytesIO()
    torch.save(views, file)
    loaded = torch.load(io.BytesIO(file.getvalue()))
    on_host = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
    copied = copy.deepcopy(views)
    loaded[0].add_(1000)  # the loaded views share this storage; `base` does not
    copied[0].add_(2000)
    uploaded = [view.to(device) for view in on_host]
    return views, loaded, copied, uploaded, pickle.loads(pickle.dumps(views))


def case_tied_weights_after_to(device: str) -> object:
    """Weights tied before Module.to() stay one parameter (pytorch-lightning#2705)."""
    rng = _rng()
    embed, head = nn.Embedding(11, 6), nn.Linear(6, 11, bias=False)
    head.weight = embed.weight
    model = nn.Sequential(embed, head)
    _init(rng, model)
    model.to(device)
    assert head.weight is embed.weight, "the weights came apart"
    tokens = torch.tensor([3, 9, 3, 0, 10]).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    F.cross_entropy(model(tokens[:-1]), tokens[1:]).backward()
    optimizer.step()
    return embed.weight, head.weight


# Dtypes


def case_mixed_dtype_arithmetic(device: str) -> object:
    """Mixed-dtype arithmetic promotes as on the CPU (pytorch#78319)."""
    ints = torch.tensor([7, -9, 120, 1], dtype=torch.int32).to(device)
    small = torch.tensor([200, 3, 255, 2], dtype=torch.uint8).to(device)
    flags = torch.tensor([True, False, True, True]).to(device)
    half = torch.tensor([0.5, -1.25, 3.0, 8.0], dtype=torch.float16).to(device)
    scalar = torch.tensor(2.5).to(device)
    return (
        [ints / small, flags / ints, ints * 0.5, ints + scalar, ints > 6.5],
        [small + ints.to(torch.int8), small + small, flags + flags, flags + 1],
        [half * ints, half * scalar, half + half.bfloat16(), half + ints.float()],
    )


def case_int64_keys_stay_exact(device: str) -> object:
    """Neighbouring int64 keys past 2^24, 2^32 and 2^53 differ (pytorch#195595)."""
    rng = _rng()
    bases = torch.tensor([2**24, 2**31, 2**32, 2**53, -(2**40)])
    keys = (bases[:, None] + torch.randint(-3, 4, (5, 20), generator=rng)).flatten()
    keys = keys[torch.randperm(100, generator=rng)].to(device)
    distinct, inverse = torch.unique(keys, return_inverse=True)
    arithmetic = [keys * 3 + 1, keys // 7, keys % 1000, keys.sum(), keys == 2**32 + 1]
    return distinct, inverse, distinct[inverse], arithmetic


def case_bool_ops_with_offset_scalar(device: str) -> object:
    """A 0-d bool view is read at its own storage offset (pytorch#182822)."""
    flags = torch.tensor([False, True, True, False, False, True, False]).to(device)
    mask = torch.tensor([True, True, False, True, False]).to(device)
    results = []
    for i in range(7):
        one = flags[i]
        results += [mask & one, one | mask, mask ^ one, ~one]
    flags[1:6].logical_xor_(mask)
    return results, flags


@tolerance(rtol=1.6e-2, atol=2e-3)
def case_half_precision_accumulation(device: str) -> object:
    """Half-precision reductions accumulate in float32 (tinygrad#4327)."""
    rng = _rng()
    results = []
    for dtype in (torch.float16, torch.bfloat16):
        big = (40 + _randn(rng, 3, 6000)).to(dtype).to(device)  # sums pass 65504
        ones = torch.ones(5000, 3, dtype=dtype).to(device)
        logits = (0.1 * _randn(rng, 70_000)).to(dtype).to(device)
        wide = (400 * _randn(rng, 2, 512)).to(dtype).to(device)  # so do the squares
        results += [big.mean(), big.mean(1), ones.sum(0), logits.softmax(0) * 4096]
        results += [F.layer_norm(wide, (512,))]
    return results


# Shapes


def case_linear_with_empty_operands(device: str) -> object:
    """Zero features or zero rows give bias or empty results (pytorch#190050)."""
    rng = _rng()
    results = []
    for rows, features, outputs in ((4, 0, 3), (0, 5, 3), (4, 5, 0)):
        x = _leaf(_randn(rng, 2, rows, features), device)
        weight = _leaf(_randn(rng, outputs, features), device)
        bias = _leaf(_randn(rng, outputs), device)
        results.append(_with_grads(rng, F.linear(x, weight, bias), x, weight, bias))
    return results


def case_five_and_nine_dimensions(device: str) -> object:
    """Scans, sorts and reductions work on any axis at any rank (pytorch#187105)."""
    rng = _rng()
    results = []
    for shape in ((3, 2, 4, 2, 3), (3, 2, 2, 3, 2, 2, 2, 2, 3)):
        x = _randn(rng, *shape).to(device)
        turned = x.permute(*reversed(range(x.dim())))  # no two axes can be merged
        results += [x.cumsum(0), x.cumprod(0), *x.sort(dim=0), x.sum((0, 2, -1))]
        results += [turned.contiguous(), turned * turned.contiguous()[:1]]
    return results


def case_conv_past_65535_channels(device: str) -> object:
    """Output channels past 65,535 do not wrap around (pytorch#129207)."""
    rng = _rng()
    x = _randn(rng, 1, 2, 5).to(device)
    weight = _leaf(_randn(rng, 66_001, 2, 2), device)
    bias = _leaf(_randn(rng, 66_001), device)
    return _with_grads(rng, F.conv1d(x, weight, bias), weight, bias)


# NaN, infinity and extreme values


def case_clamp_keeps_nan(device: str) -> object:
    """clamp, relu, maximum and max/min reductions keep NaN (pytorch#120899)."""
    x = torch.tensor([[0.25, NAN, -3.0, 9.0], [INF, -INF, 0.0, 2.0]]).to(device)
    zeros = torch.zeros(4).to(device)
    clamps = [x.clamp(-1, 1), x.clamp(min=0), x.clamp(max=0), x.clamp(min=zeros)]
    pairs = [x.relu(), torch.maximum(zeros, x), torch.minimum(x, zeros)]
    return clamps, pairs, x.max(), x.amin(1), x.argmax(1)


def case_stable_sort_with_extreme_keys(device: str) -> object:
    """Stable sort orders ties and a dtype's extreme values (pytorch#184620)."""
    rng = _rng()
    limits = torch.iinfo(torch.int32)
    alphabets = [
        torch.tensor([NAN, INF, -INF, 1.5, -2.0]),
        torch.tensor([limits.max, limits.min, 0], dtype=torch.int32),
        torch.tensor([True, False]),
    ]
    results = []
    for alphabet in alphabets:
        for length in (11, 2500):
            picks = torch.randint(len(alphabet), (2, length), generator=rng)
            x = alphabet[picks].to(device)
            results += [x.sort(stable=True), x.sort(stable=True, descending=True)]
    return results


def case_saturating_activations(device: str) -> object:
    """Activations and their gradients saturate instead of NaN (pytorch#186286)."""
    rng = _rng()
    sizes = torch.tensor([0.5, 9.0, 11.0, 46.0, 90.0, 750.0, 3e4])
    x = _leaf(torch.cat([sizes, -sizes]), device)
    outs = [F.gelu(x, approximate="tanh"), F.gelu(x), x.tanh(), x.sigmoid()]
    outs += [F.silu(x), F.softplus(x)]
    return [_with_grads(rng, out, x) for out in outs], x.exp()


@tolerance(rtol=0, atol=1e-4)
def case_sin_cos_of_large_angles(device: str) -> object:
    """sin and cos stay accurate at long-context rotary angles (tt-metal#33971)."""
    positions = torch.tensor([3.0, 1023.0, 32_767.0, 131_071.0, 499_999.0, 1e6])
    angles = torch.outer(positions, torch.tensor([1.0, -0.7499, 0.1, 1e-3])).to(device)
    return angles.sin(), angles.cos()


# Layers and losses


def case_attention_with_fully_masked_rows(device: str) -> object:
    """A query that may see no key gives zeros and no NaN gradient (pytorch#156707)."""
    rng = _rng()
    q, k, v = (_leaf(_randn(rng, 2, 3, 6, 8), device) for _ in range(3))
    visible = torch.ones(2, 1, 6, 6, dtype=torch.bool).tril()
    visible[1, :, :, :2] = False  # left padding blanks the first two rows
    additive = torch.zeros(2, 1, 6, 6).masked_fill(~visible, -INF)
    results = []
    for mask in (visible, additive):
        out = F.scaled_dot_product_attention(q, k, v, attn_mask=mask.to(device))
        results.append(_with_grads(rng, out, q, k, v))
    return results


@tolerance(rtol=1e-4, atol=2e-4)
def case_grouped_conv_over_a_batch(device: str) -> object:
    """Grouped, depthwise and dilated conv get every sample right (pytorch#188335)."""
    rng = _rng()
    results = []
    for size, kernel, groups, dilation in (
        ((256, 5), (256, 1), 4, (1, 1)),
        ((13, 11), (3, 2), 2, (2, 3)),
    ):
        x = _leaf(_randn(rng, 3, 4, *size), device)
        weight = _leaf(0.2 * _randn(rng, 8, 4 // groups, *kernel), device)
        out = F.conv2d(x, weight, groups=groups, dilation=dilation)
        results.append(_with_grads(rng, out, x, weight))
    return results


@tolerance(rtol=1e-4, atol=1e-4)
def case_batch_norm_channels_last(device: str) -> object:
    """Batch norm gradients and statistics ignore memory format (pytorch#175189)."""
    rng = _rng()
    norm = nn.BatchNorm2d(5)
    _init(rng, norm)
    norm.to(device)
    results = []
    for training in (True, False):
        norm.train(training)
        data = 2 * _randn(rng, 3, 5, 4, 6) + 1
        x = _leaf(data.contiguous(memory_format=torch.channels_last), device)
        results.append(_with_grads(rng, norm(x), x, *norm.parameters()))
    return results, list(norm.buffers())


def case_index_put_accumulates_duplicates(device: str) -> object:
    """accumulate=True adds every update to a repeated index (torch-spyre#4411)."""
    rng = _rng()
    rows = torch.randint(-4, 4, (600,), generator=rng).to(device)
    updates = torch.randint(-5, 9, (600, 3), generator=rng)  # sums are exact
    results = []
    for dtype in (torch.float32, torch.int64):
        table = torch.ones(6, 3, dtype=dtype).to(device)
        table.index_put_((rows,), updates.to(dtype).to(device), accumulate=True)
        results.append(table)
    x = _leaf(_randn(rng, 6, 3), device)
    return results, torch.autograd.grad(x[rows].sum(), x)


@tolerance(rtol=1e-4, atol=1e-4)
def case_embedding_padding_idx(device: str) -> object:
    """The padding row of an embedding gets no gradient (pytorch#103023)."""
    rng = _rng()
    results = []
    for padding_idx, length in ((0, 9), (4, 500)):
        table = _leaf(_randn(rng, 7, 5), device)
        tokens = torch.randint(7, (2, length), generator=rng)
        tokens[:, -3:] = padding_idx
        out = F.embedding(tokens.to(device), table, padding_idx=padding_idx)
        results.append(_with_grads(rng, out, table))
    return results


def case_cross_entropy_ignore_index(device: str) -> object:
    """Ignored targets count in neither the loss nor its mean (pytorch#108148)."""
    rng = _rng()
    logits = _leaf(_randn(rng, 9, 6), device)
    weights = torch.linspace(0.2, 3.0, 6).to(device)
    results = []
    for ignore in (-100, 2):
        target = torch.tensor([5, ignore, 0, 1, ignore, ignore, 3, 3, 4]).to(device)
        for weight, smoothing in ((None, 0.0), (weights, 0.0), (weights, 0.15)):
            for reduction in ("mean", "none"):
                loss = F.cross_entropy(
                    logits,
                    target,
                    weight,
                    ignore_index=ignore,
                    reduction=reduction,
                    label_smoothing=smoothing,
                )
                results.append(_with_grads(rng, loss, logits))
    return results


def case_stacked_lstm_batch_first(device: str) -> object:
    """A stacked batch_first LSTM uses its initial state and trains (pytorch#95137)."""
    rng = _rng()
    lstm = nn.LSTM(4, 6, num_layers=2, batch_first=True, bidirectional=True)
    _init(rng, lstm)
    lstm.to(device)
    x = _leaf(_randn(rng, 3, 5, 4), device)
    h0, c0 = (_leaf(_randn(rng, 4, 3, 6), device) for _ in range(2))
    out, state = lstm(x, (h0, c0))
    return state, _with_grads(rng, out, x, h0, c0, *lstm.parameters())


# Randomness and memory: these assert a property


def case_multinomial_skips_zero_probability(device: str) -> object:
    """multinomial never draws an item whose probability is zero (pytorch#192577)."""
    allowed = torch.tensor([17, 1000, 4100, 8000])
    host = torch.zeros(128, 8192)
    host[:, allowed] = torch.tensor([0.4, 0.3, 0.2, 0.1])
    weights = host.to(device)
    for count, replacement in ((1, False), (1, False), (3, False), (64, True)):
        drawn = torch.multinomial(weights, count, replacement).cpu()
        assert drawn.shape == (128, count)
        assert torch.isin(drawn, allowed).all(), "drew a zero-probability item"
        assert len(drawn.unique()) > 1, "every draw was the same"
    return True


def case_checkpoint_replays_dropout(device: str) -> object:
    """RNG state restores, so a checkpoint recomputes its mask (pytorch#194478)."""
    for reentrant in (False, True):
        x = _leaf(torch.ones(2000), device)
        out = checkpoint(lambda t: F.dropout(t, 0.5).square(), x, use_reentrant=reentrant)
        out.sum().backward()
        kept = out.detach().cpu()
        assert 800 < kept.count_nonzero() < 1200, "dropout did not keep about half"
        assert x.grad is not None
        assert torch.allclose(x.grad.cpu(), 2 * kept), "backward used another mask"
    module = torch if device == "cpu" else torch.get_device_module(device)
    state = module.get_rng_state()
    first, second = (torch.rand(100, device=device).cpu() for _ in range(2))
    module.set_rng_state(state)
    assert torch.equal(torch.rand(100, device=device).cpu(), first), "not restored"
    assert not torch.equal(first, second), "the generator did not advance"
    return True


def case_memory_flat_with_changing_scalars(device: str) -> object:
    """A new Python scalar on every step does not grow memory (pytorch#171679)."""
    x = torch.linspace(-2, 2, 256).to(device)

    def step(i: int) -> None:
        bound = 1 + i / 4096
        (x.clamp(-bound, bound) * bound).sum().item()

    return _stays_flat(device, step, steps=600)
