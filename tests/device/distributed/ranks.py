"""What each of two ranks does under torchrun. It is written for CUDA, as most such scripts are.

Rank 0 prints the name of each check that passes.
"""

import copy
import os
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

RANK = int(os.environ.get("RANK", "0"))
PEER = 1 - RANK
BACKENDS = ["nccl", "gloo", None, "cpu:gloo,cuda:nccl"]


def of_rank(rank, dtype=torch.float32):
    return (torch.arange(4) + 10 * rank).to(dtype)


def mine(dtype=torch.float32):
    return of_rank(RANK, dtype).cuda()


def same(actual, expected):
    assert actual.is_keel
    assert_close(actual.cpu(), expected, rtol=0, atol=0)


def reductions():
    first, second = of_rank(0), of_rank(1)
    ops = dist.ReduceOp
    results = {ops.SUM: first + second, ops.AVG: (first + second) / 2, ops.MAX: second}
    for op, expected in (results | {ops.MIN: first, ops.PRODUCT: first * second}).items():
        x, y, part = mine(), mine(), torch.empty(2, device="cuda")
        dist.all_reduce(x, op)
        same(x, expected)
        dist.reduce(y, 1, op)
        if RANK == 1:
            same(y, expected)
        dist.reduce_scatter_tensor(part, mine(), op)
        same(part, expected.chunk(2)[RANK])
        dist.reduce_scatter(part.zero_(), list(mine().chunk(2)), op)
        same(part, expected.chunk(2)[RANK])


def types_and_layouts():
    for dtype in (torch.float16, torch.bfloat16, torch.int64, torch.uint8):
        x = mine(dtype)
        dist.all_reduce(x)
        same(x, of_rank(0, dtype) + of_rank(1, dtype))
    x = mine()
    for view in (x[::2], x[1], x[:0]):
        dist.all_reduce(view)
    same(x, torch.tensor([10.0, 12, 14, 3 + 10 * RANK]))
    square = of_rank(0).view(2, 2)
    x = (square.t().contiguous().t() if RANK else square).cuda()
    dist.all_reduce(x)
    same(x, 2 * square)
    with torch.inference_mode():
        x = mine()
        dist.all_reduce(x)
    dist.broadcast(weight := nn.Parameter(mine()), 1)
    same(x - weight.detach(), of_rank(0))
    dist.all_reduce(on_host := of_rank(RANK))
    same(x, on_host)


def movements():
    both = torch.stack([of_rank(0), of_rank(1)])
    dist.all_gather(list(rows := torch.empty(2, 4, device="cuda")), mine())
    same(rows, both)
    dist.all_gather_into_tensor(rows.zero_().view(8), mine())
    same(rows, both)
    rows.zero_()
    dist.gather(mine(), list(rows) if RANK == 0 else None, 0)
    same(rows, both * (RANK == 0))
    dist.scatter(x := mine().zero_(), list(both.cuda()) if RANK == 1 else None, 1)
    same(x, of_rank(RANK))
    exchanged = both.chunk(2, dim=1)[RANK].flatten()
    dist.all_to_all_single(x, mine())
    same(x, exchanged)
    dist.all_to_all(list(x.zero_().chunk(2)), list(mine().chunk(2)))
    same(x, exchanged)


def point_to_point():
    x = mine()
    for work in (dist.irecv(x, PEER), dist.isend(mine(), PEER)):
        work.wait()
    same(x, of_rank(PEER))
    batch = [dist.P2POp(dist.isend, mine() + 1, PEER), dist.P2POp(dist.irecv, x, PEER)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    same(x, of_rank(PEER) + 1)
    if RANK == 0:
        dist.send(mine(), 1)
    else:
        assert dist.recv(x) == 0
        same(x, of_rank(0))


def asynchronous_work():
    total = of_rank(0) + of_rank(1)
    tensors = [mine() for _ in range(3)]
    if RANK == 1:
        dist.recv(torch.empty(1), 0)
    waited, polled, chained = (dist.all_reduce(x, async_op=True) for x in tensors)
    if RANK == 0:
        assert not waited.is_completed()  # the peer has not begun
        dist.send(torch.ones(1), 1)
    same(chained.get_future().then(lambda done: done.value()[0] * 2).wait(), 2 * total)
    while not polled.is_completed():
        time.sleep(0.01)
    waited.wait()
    for x in tensors:
        same(x, total)


def work_on_a_side_stream_waits_for_nobody():
    """The peer begins only once rank 0 has gone on, and has read the result of other work."""
    if RANK == 1:
        dist.recv(torch.empty(1), 0)
    x, gathered, total = mine(), torch.empty(8, device="cuda"), torch.ones(4, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        dist.all_reduce(x)
        total += x.half() / 2
        dist.all_gather_into_tensor(gathered, mine())
    del x
    same(mine() @ mine(), of_rank(RANK) @ of_rank(RANK))
    if RANK == 0:
        dist.send(torch.ones(1), 1)
    want = 1 + (of_rank(0) + of_rank(1)) / 2
    same(gathered[4:] + total, of_rank(1) + want)
    with torch.cuda.stream(torch.cuda.Stream()):
        for x in (many := [mine() for _ in range(9)]):
            dist.all_reduce(x)
        dist.all_reduce(x)
    same(torch.stack(many).sum(0), 10 * (of_rank(0) + of_rank(1)))


def objects_barriers_and_groups():
    dist.all_gather_object(gathered := [None, None], {"rank": RANK})
    assert gathered == [{"rank": 0}, {"rank": 1}]
    dist.broadcast_object_list(shared := [RANK], 1, device=torch.device("cuda"))
    assert shared == [1]
    dist.barrier()
    dist.barrier(device_ids=[torch.cuda.current_device()])
    dist.monitored_barrier()
    alone, x = dist.new_group([1], backend="nccl"), mine()
    if RANK == 1:
        dist.all_reduce(x, group=alone)
    same(x, of_rank(RANK))


def bad_arguments():
    with pytest.raises((RuntimeError, ValueError)):
        dist.all_gather([mine()], mine())
    with pytest.raises((RuntimeError, ValueError)):
        dist.broadcast(mine(), 2)


class Net(nn.Module):
    def __init__(self, norm):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 8, bias=False), norm, nn.Tanh(), nn.Linear(8, 1))
        self.register_buffer("shift", torch.randn(6))

    def forward(self, x):
        return self.layers(x + self.shift)


def follow_one_process(make, *, split=4, accumulate=False, **options):
    """Each rank starts from weights of its own, and sees a part of each batch of eight."""
    torch.manual_seed(RANK)
    model = nn.SyncBatchNorm.convert_sync_batchnorm(make()).cuda()
    parallel = DistributedDataParallel(model, [torch.cuda.current_device()], **options)
    torch.manual_seed(0)
    whole = make()
    optimizers = [torch.optim.SGD(each.parameters(), 0.1, momentum=0.9) for each in (model, whole)]
    rows = slice(split, None) if RANK else slice(split)
    for inputs, targets in zip(torch.randn(3, 8, 6), torch.randn(3, 8, 1), strict=True):
        F.mse_loss(whole(inputs), targets).backward()
        x, y = inputs[rows], targets[rows].cuda()
        if accumulate:
            with parallel.no_sync():
                (F.mse_loss(parallel(x[:1]), y[:1], reduction="sum") / 4).backward()
            x, y = x[1:], y[1:]
        (F.mse_loss(parallel(x), y, reduction="sum") / 4).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    state = {name: value.cpu() for name, value in model.state_dict().items()}
    dist.all_gather_object(states := [None, None], state)
    assert_close(*states, rtol=0, atol=0)
    assert_close(state, dict(whole.state_dict()))


def training():
    follow_one_process(lambda: Net(nn.Identity()))


def training_with_no_sync():
    follow_one_process(lambda: Net(nn.Identity()), accumulate=True, gradient_as_bucket_view=True)


def training_with_unused_parameters():
    def make():
        model = Net(nn.Identity())
        model.unused = copy.deepcopy(model.layers[0])
        return model

    follow_one_process(make, find_unused_parameters=True)


def training_with_sync_batch_norm():
    follow_one_process(lambda: Net(nn.BatchNorm1d(8)), split=3)


def sharded_training():
    """Layers have odd sizes, and two batches make each step."""

    def make():
        torch.manual_seed(0)
        return nn.Sequential(*[nn.Linear(7, 7) for _ in range(3)], nn.Tanh(), nn.Linear(7, 1))

    halves = MixedPrecisionPolicy(torch.bfloat16)
    for policy, tolerance in ((MixedPrecisionPolicy(), 1e-5), (halves, 2e-2)):
        model, whole = make().cuda(), make()
        for part in (*model[:3], model):
            fully_shard(part, mp_policy=policy)
        pairs = [(each, torch.optim.SGD(each.parameters(), 0.1, 0.9)) for each in (model, whole)]
        for batches in torch.randn(2, 2, 8, 7):
            for x in batches:
                whole(x).square().mean().backward()
                model(x.chunk(2)[RANK].cuda()).float().square().mean().backward()
            for each, optimizer in pairs:
                nn.utils.clip_grad_norm_(each.parameters(), 0.5)
                optimizer.step()
                optimizer.zero_grad()
        state = {name: value.full_tensor().cpu() for name, value in model.state_dict().items()}
        assert_close(state, dict(whole.state_dict()), rtol=0, atol=tolerance / 10)


def shards_made_on_the_device():
    torch.manual_seed(0)
    model = fully_shard(nn.Linear(8, 8, device="meta")).to_empty(device="cuda")
    model.reset_parameters()
    assert model.weight.full_tensor().unique().numel() == 64
    model.set_gradient_divide_factor(4.0)
    model(torch.ones(1, 8, device="cuda")).sum().backward()
    same(model.weight.grad.full_tensor(), torch.full((8, 8), 0.5))


def a_dead_peer():
    parallel = DistributedDataParallel(nn.Linear(2, 2).cuda())
    loss = parallel(torch.ones(1, 2, device="cuda")).sum()
    dist.barrier()
    if RANK == 1:
        os._exit(0)  # any other status would have torchrun stop rank 0
    start = time.monotonic()
    with pytest.raises(RuntimeError, match="by peer"):
        loss.backward()
    with pytest.raises(RuntimeError):
        dist.all_reduce(mine())
    with torch.cuda.stream(torch.cuda.Stream()):
        dist.all_reduce(x := mine())
        x += 1
    with pytest.raises(RuntimeError):
        torch.cuda.synchronize()
    with pytest.raises(RuntimeError, match="cannot be read"):
        x.cpu()
    same(mine() + 1, of_rank(0) + 1)
    assert time.monotonic() - start < 30


CHECKS = [
    reductions,
    types_and_layouts,
    movements,
    point_to_point,
    asynchronous_work,
    work_on_a_side_stream_waits_for_nobody,
    objects_barriers_and_groups,
    bad_arguments,
    training_with_no_sync,
    training_with_unused_parameters,
    training_with_sync_batch_norm,
    sharded_training,
    shards_made_on_the_device,
    a_dead_peer,
]


def main():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    store = next(dist.rendezvous("env://"))[0]
    for backend in BACKENDS:
        if dist.is_initialized():
            dist.destroy_process_group()
        own = dist.PrefixStore(str(backend), store)
        bound = {"device_id": device} if backend and "nccl" in backend else {}
        dist.init_process_group(backend, None, timedelta(seconds=120), 2, RANK, own, **bound)
        assert dist.get_backend() == "gloo"
        training()
    for check in CHECKS:
        check()
        if RANK == 0:
            print(check.__name__, flush=True)


if __name__ == "__main__":
    main()
