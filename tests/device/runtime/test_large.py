"""Tensors above the driver's largest allocation, or beyond a kernel's 32-bit indices.

Most tests shrink those two bounds. The last ones meet the real bounds, on a GPU with the room.
"""

import pytest
import torch
import torch.nn.functional as F
from oracle import check
from overrides import tuned
from processes import run_python

GIB = 2**30


@pytest.fixture
def short_reach():
    with tuned(launch_elements=1000):
        yield


REDUCTIONS = {
    "sum": lambda x, dim: x.sum(dim),
    "nansum": lambda x, dim: x.where(x > 0, torch.nan).nansum(dim),
    "mean": lambda x, dim: x.mean(dim),
    "amax": lambda x, dim: x.amax(dim),
    "argmin": lambda x, dim: x.round().argmin(dim),
    "norm": lambda x, dim: [torch.linalg.vector_norm(x, order, dim) for order in (0, 2)],
    "std_mean": lambda x, dim: torch.std_mean(x + 100, dim),
    "logsumexp": lambda x, dim: x.logsumexp(dim or (0, 1)),
    "any": lambda x, dim: [(x > 3).any(dim), (x > 0).sum(dim), x.relu().count_nonzero(dim)],
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_run_in_parts(short_reach, name):
    x = torch.randn(77, 52)
    for dim in (None, 0, 1):
        check(REDUCTIONS[name], x, dim, tolerance=(1e-4, 1e-4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("m", "k", "n"), [(90, 8, 40), (6, 500, 5)])
def test_products_run_in_parts(short_reach, m, k, n, dtype):
    tensors = (torch.randn(shape).to(dtype).requires_grad_() for shape in ((n,), (m, k), (k, n)))
    tolerance = (1e-4, 1e-4) if dtype == torch.float32 else (2e-2, 1e-1)
    check(torch.addmm, *tensors, alpha=0.5, beta=2, tolerance=tolerance)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy_runs_in_parts(short_reach, reduction):
    logits, target = torch.randn(77, 52, requires_grad=True), torch.randint(52, (77,))
    target[:40] = -100
    check(F.cross_entropy, logits, target, torch.rand(52), reduction=reduction)


def test_picking_from_each_row_runs_in_parts(short_reach):
    logits, index = torch.randn(77, 52, requires_grad=True), torch.randint(52, (77, 3))
    check(lambda x, index: x.softmax(1).gather(1, index), logits, index)
    check(lambda x, index: x.scatter(1, index[:, :1], 7.0), logits.detach(), index)


def test_each_part_draws_numbers_of_its_own(short_reach):
    parts = torch.rand(3, 1000, device="keel").cpu()
    assert parts.unique().numel() > 2990 and (parts.mean(1) - 0.5).abs().max() < 0.05


@pytest.mark.fallback
def test_any_other_kernel_leaves_the_tensor_to_the_cpu(short_reach):
    x = torch.randn(77, 52)
    with pytest.warns(UserWarning, match="cummax.*beyond this kernel's 32-bit indices"):
        check(torch.cummax, x, 1)
    check(lambda x: x.index_add_(0, x.new_tensor([5, 76], dtype=torch.long), x[:2] + 1), x)


def test_a_fallback_that_the_host_cannot_hold_is_refused():
    source = """
        from overrides import tuned
        x = torch.empty(2**28, device="keel")
        with tuned(launch_elements=1000, host_available_bytes=2**30):
            try:
                x.cumsum_(0)
            except torch.OutOfMemoryError as error:
                print(error)
    """
    assert "Apply it to parts" in run_python(source)


@pytest.mark.modes
def test_a_buffer_of_several_allocations_holds_a_tensor_through_a_reset():
    source = """
        from torch_keel import testing
        torch_keel._C.set_tuned("device.allocation_bytes", 16 * 2**20)
        count = 10 * 2**20
        if torch.keel.get_device_properties().max_allocation_bytes < 4 * count:
            raise SystemExit(print("unsupported"))
        want = torch.arange(count, dtype=torch.int32)
        x = want.to("keel").add_(1)
        testing.lose_device()
        assert x.sum().item() == count * (count + 1) // 2 and torch.equal(x.cpu(), want + 1)
        del x
        torch.keel.empty_cache()
        assert torch.keel.memory_reserved() < 2**25
        torch.keel.set_memory_limit("64MiB")
        for size in (40, 50, 60):
            assert torch.ones(size * 2**18, device="keel")[-1].item() == 1
            assert torch.keel.memory_reserved() <= 2**26
        try:
            torch.empty(65 * 2**18, device="keel")
        except torch.OutOfMemoryError:
            print("refused")
    """
    printed = run_python(source)
    if printed == "unsupported":
        pytest.skip("this driver cannot bind several allocations into one buffer")
    assert printed == "refused"


def needs(size, limit):
    if torch.keel.get_device_properties().max_allocation_bytes < size:
        pytest.skip("the driver has no buffer that large")
    if torch.keel.get_memory_limit() < limit:
        pytest.skip("the device has too little memory")


@pytest.mark.gpu
def test_twenty_gib_are_filled_summed_sliced_and_multiplied():
    needs(20 * GIB, 42 * GIB)
    rows, columns = 5 * 2**16, 2**14
    level = torch.arange(rows) % 1021 - 400.0
    x = torch.empty(rows, columns, device="keel").copy_(level.to("keel")[:, None])
    x[-1, -2] = 5000
    sums = level.double() * columns
    sums[-1] += 5000 - level[-1]

    def close(got, want):
        torch.testing.assert_close(got.cpu().double(), want, rtol=1e-5, atol=0)

    close(x.sum(), sums.sum())
    close(x.sum(1), sums)
    close(x.sum(0)[0], level.double().sum())
    assert x.argmax().item() == x.numel() - 2
    assert torch.equal(x[:, 7].cpu(), level) and x[-1, -3:].tolist() == [level[-1], 5000, level[-1]]
    close((x * 3).mean(), 3 * sums.sum() / x.numel())
    close((x @ torch.ones(columns, 64, device="keel"))[:, -1], sums)
    close((x.t() @ torch.ones(rows, 64, device="keel"))[0, 0], level.double().sum())
    outer = level.to("keel")[:, None].expand(rows, 32) @ torch.ones(32, columns, device="keel")
    assert torch.equal(outer.amin(1).cpu(), 32 * level)
    assert torch.equal(outer.amax(1).cpu(), 32 * level)
    assert abs(x.normal_()[-1].std().item() - 1) < 0.05


@pytest.mark.gpu
@pytest.mark.parametrize(("tokens", "dtype"), [(10_000, torch.float32), (20_000, torch.bfloat16)])
def test_logits_above_four_gib_give_the_loss_and_gradients_of_their_parts(tokens, dtype):
    needs(6 * GIB, 42 * GIB)
    hidden = torch.randn(tokens, 64, device="keel", dtype=dtype, requires_grad=True)
    head = (torch.randn(128_256, 64, device="keel", dtype=dtype) / 8).requires_grad_()
    target = torch.randint(len(head), (tokens,), device="keel")

    def outcome(parts):
        pairs = zip(hidden.chunk(parts), target.chunk(parts), strict=True)
        loss = sum(F.cross_entropy(F.linear(x, head).float(), y, reduction="sum") for x, y in pairs)
        return [t.float().cpu() for t in (loss, *torch.autograd.grad(loss, (hidden, head)))]

    for got, want in zip(outcome(1), outcome(8), strict=True):
        assert (got - want).norm() <= max(2 * torch.finfo(dtype).eps, 1e-5) * want.norm()


ALONG_ROWS = {
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "softmax": lambda x: x.softmax(1),
    "cumsum": lambda x: x.cumsum(1),
    "topk": lambda x: x.topk(3).values,
    "flip": lambda x: x.flip(1),
    "index": lambda x: x[:, torch.arange(0, 4096, 3, device=x.device)],
    "pad": lambda x: F.pad(x, (2, 1), "reflect"),
    "conv": lambda x: F.conv2d(x.view(-1, 16, 16, 16), x.new_ones(16, 16, 3, 3), padding=1),
    "pool": lambda x: F.max_pool2d(x.view(-1, 16, 16, 16), 2),
    "interpolate": lambda x: F.interpolate(x.view(-1, 16, 16, 16), 12, mode="bilinear"),
    "group_norm": lambda x: F.group_norm(x.view(-1, 16, 256), 4),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.view(-1, 2, 32, 64)] * 3),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ALONG_ROWS)
def test_kernels_address_more_than_four_gib(name):
    needs(6 * GIB, 24 * GIB)
    x = torch.randn(9 * 2**15, 4096, device="keel")
    got = ALONG_ROWS[name](x)
    for rows in (slice(64), slice(-64, None)):
        want = ALONG_ROWS[name](x[rows].clone())
        torch.testing.assert_close(got[rows].cpu(), want.cpu(), rtol=1e-3, atol=1e-3)
