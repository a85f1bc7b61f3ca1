"""torch.keel.CUDAGraph has CUDA's semantics."""

import gc

import pytest
import torch
import torch.nn.functional as F
from replaying import batch, network, rand
from torch import nn
from torch_keel import testing


def test_the_capture_runs_nothing_and_a_replay_uses_the_same_tensors():
    x, count = torch.ones(3, device="keel"), torch.zeros(1, device="keel")
    graph = torch.keel.CUDAGraph()
    with torch.keel.graph(graph):
        assert torch.keel.is_current_stream_capturing()
        count += 1
        y = (x * 2).sqrt()
    assert not torch.keel.is_current_stream_capturing()
    assert count.item() == 0
    for value in (2, 8):
        x.fill_(value)
        graph.replay()
        assert y.tolist() == [(2 * value) ** 0.5] * 3
    assert count.item() == 2


@pytest.mark.modes
@pytest.mark.filterwarnings("ignore:.*(lost|reset)")
def test_training_has_eagers_bits_through_a_lost_device():
    def train(graphed):
        torch.manual_seed(0)
        model = network(nn.BatchNorm1d(16), nn.Dropout(0.3))
        optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
        x, y = batch()

        def step():
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss.detach()

        step()
        graph, losses = torch.keel.CUDAGraph(), []
        if graphed:
            with torch.keel.graph(graph):
                loss = step()
            optimizer.zero_grad()  # the graph keeps the gradients' memory
        for i in range(4):
            x.copy_(rand(8, 8))
            if graphed:
                graph.replay()
            losses.append((loss if graphed else step()).item())
            if graphed and i == 1:
                testing.lose_device()
        states = [value.tolist() for value in model.state_dict().values()]
        return losses, states, torch.keel.get_rng_state().tolist()

    assert train(True) == train(False)


def test_a_backward_graph_uses_what_the_forward_graph_saved():
    x = rand(4).requires_grad_()
    forward, backward = torch.keel.CUDAGraph(), torch.keel.CUDAGraph()
    with torch.keel.graph(forward, pool=torch.keel.graph_pool_handle()):
        loss = x.exp().sin().sum()
    with torch.keel.graph(backward, pool=forward.pool()):
        (gradient,) = torch.autograd.grad(loss, x)
    x.detach().copy_(rand(4))
    forward.replay()
    others = [rand(4) for _ in range(8)]
    backward.replay()
    assert others and torch.equal(gradient, torch.autograd.grad(x.exp().sin().sum(), x)[0])


def test_a_replay_uploads_a_cpu_tensor_afresh():
    host, x, graph = torch.zeros(4).pin_memory(), rand(2), torch.keel.CUDAGraph()
    with torch.keel.graph(graph):
        x.copy_(host[2:], non_blocking=True)
    host[2:] = torch.tensor([5, 6])
    graph.replay()
    assert x.tolist() == [5, 6]


def test_a_generator_of_ones_own():
    generator, graph = torch.Generator("keel").manual_seed(1), torch.keel.CUDAGraph()
    draw = lambda: torch.rand(4, generator=generator, device="keel")  # noqa: E731
    want = [draw().tolist() for _ in range(2)]
    graph.register_generator_state(generator.manual_seed(1))
    with torch.keel.graph(graph):
        noise = draw()
    assert [graph.replay() or noise.tolist() for _ in range(2)] == want


def test_reset_frees_the_memory():
    gc.collect()
    before, graph = torch.keel.memory_allocated(), torch.keel.CUDAGraph()
    x = rand(1024)
    with torch.keel.graph(graph):
        y = x + 1
    del x, y
    graph.replay()
    assert torch.keel.memory_allocated() == before + 2 * 4096
    graph.reset()
    assert torch.keel.memory_allocated() == before


def step_adam(x):
    x.requires_grad_().grad = torch.ones_like(x)
    torch.optim.Adam([x]).step()


STRIDED = torch.zeros(8)[::2]


@pytest.mark.parametrize(
    "body, message",
    [
        (lambda x: x.sum().item(), "reads a tensor's values"),
        (lambda x: torch.keel.synchronize(), "waits for the device"),
        (lambda x: x.normal_(generator=torch.Generator("keel")), "draws from a generator"),
        (lambda x: x.copy_(STRIDED), "made contiguous"),
        (step_adam, "capturable=True"),
    ],
)
def test_what_cannot_be_captured_raises_and_changes_nothing(body, message):
    x, graph = torch.ones(4, device="keel"), torch.keel.CUDAGraph()
    with pytest.raises(RuntimeError, match=message), torch.keel.graph(graph):
        body(x.add_(1))
    with pytest.raises(RuntimeError, match="capture has succeeded"):
        graph.replay()
    assert (x + 1).tolist() == [2] * 4


def test_a_captured_function_inside_a_graph_and_around_one():
    x, graph = torch.ones(1, device="keel"), torch.keel.CUDAGraph()
    double = torch.keel.capture(lambda: x.mul_(2))
    for _ in range(4):
        double()
    with torch.keel.graph(graph):
        double()
    replay = torch.keel.capture(graph.replay)
    for _ in range(5):
        replay()
    assert x.item() == 2**9
