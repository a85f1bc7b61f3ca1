"""torch.cuda, torch.mps and torch.amp under the drop-in."""

import time

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = [
    pytest.mark.usefixtures("drop_in"),
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
]


def test_devices_are_described():
    own, properties = torch.keel.get_device_properties(), torch.cuda.get_device_properties("cuda:0")
    assert torch.cuda.is_available() and torch.mps.is_available()
    assert torch.cuda.device_count() == torch.keel.device_count()
    assert properties.name == torch.cuda.get_device_name(0) == own.name
    assert properties.total_memory == torch.cuda.mem_get_info()[1] == own.total_memory
    assert (properties.major, properties.minor) == torch.cuda.get_device_capability() == (8, 0)
    assert torch.cuda.is_bf16_supported() and torch.backends.mps.is_macos_or_newer(14, 0)
    with torch.cuda.device("cuda:0"), torch.cuda.device(-1), torch.cuda.device_of(torch.ones(1)):
        assert torch.cuda.current_device() == 0
    assert torch.get_device_module("cuda") is torch.keel


def test_memory_figures_are_keels():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats("cuda")
    before = torch.cuda.memory_allocated()
    x = torch.ones(1 << 18, device="cuda")
    assert torch.cuda.memory.memory_allocated(x.device) == before + x.nbytes
    assert torch.mps.current_allocated_memory() == before + x.nbytes
    del x
    assert torch.cuda.memory_stats()["allocated_bytes.all.peak"] == before + (1 << 20)
    assert "keel:0" in torch.cuda.memory_summary()
    try:
        torch.mps.set_per_process_memory_fraction(0.01)
        with pytest.raises(torch.cuda.OutOfMemoryError):
            torch.empty(torch.keel.get_memory_limit() + 1, dtype=torch.uint8, device="cuda")
        low = torch.keel.get_memory_limit()
    finally:
        torch.mps.set_per_process_memory_fraction(0.0)
    assert torch.mps.recommended_max_memory() > 10 * low


def test_the_sensors_answer_for_keel():
    x = torch.ones(512, 512, device="cuda")

    def utilization_while(work):
        torch.cuda.synchronize(), time.sleep(0.2), torch.cuda.utilization()
        end = time.monotonic() + 0.2
        while time.monotonic() < end:
            work()
        return torch.cuda.utilization("cuda:0")

    def multiply():
        torch.mm(x, x)
        torch.cuda.synchronize()

    # Idling must not synchronize: thousands of waits make a snapshot due, which the device runs.
    assert 100 >= utilization_while(multiply) > utilization_while(lambda: None) == 0
    assert torch.cuda.device_memory_used() == torch.keel.memory_reserved() >= x.nbytes
    assert "GPU:0" in torch.cuda.list_gpu_processes()
    with pytest.warns(UserWarning, match="no sensors"):
        assert torch.cuda.temperature() == 0


@pytest.mark.parametrize("module", [torch.cuda, torch.cuda.random, torch.mps])
def test_seeds_and_states(module):
    torch.keel.manual_seed(7)
    first, second = (torch.rand(4, device="keel").tolist() for _ in range(2))
    module.manual_seed(7)
    assert torch.rand(4, device="cuda").tolist() == first
    state = module.get_rng_state()
    with torch.random.fork_rng(devices=[0]):
        assert torch.rand(4, device="cuda").tolist() == second
    assert torch.rand(4, device="mps").tolist() == second
    module.set_rng_state(state)
    assert torch.rand(4, device="cuda").tolist() == second
    assert torch.cuda.default_generators[0].initial_seed() == 7


@pytest.mark.parametrize("module", [torch.cuda, torch.mps])
def test_events_time_the_work(module):
    start, end = module.Event(True), module.Event(enable_timing=True)
    start.record()
    torch.ones(64, 64, device="cuda").sum()
    end.record()
    end.synchronize()
    assert isinstance(end, module.Event) and end.query() and start.elapsed_time(end) >= 0


def test_a_prefetching_stream():
    side, done = torch.cuda.Stream(0, -1), torch.cuda.Event()
    assert isinstance(side, torch.cuda.Stream)
    host = torch.empty(3, pin_memory=True).fill_(2)
    assert host.is_pinned() and torch.ones(3).pin_memory().is_pinned()
    with torch.cuda.stream(side), torch.cuda.nvtx.range("upload"):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        x = host.cuda(non_blocking=True)
        done.record(side)
    torch.cuda.current_stream().wait_event(done)
    torch.cuda.current_stream().wait_stream(side)
    x.record_stream(torch.cuda.current_stream())
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("context", "dtype"),
    [
        (lambda: torch.autocast("cuda"), torch.float16),
        (lambda: torch.autocast(device_type="mps", dtype=torch.bfloat16), torch.bfloat16),
        (lambda: torch.autocast(torch.device("cuda").type, torch.bfloat16), torch.bfloat16),
        (lambda: torch.cuda.amp.autocast(), torch.float16),
    ],
)
def test_autocast(context, dtype):
    class InFloat32(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(ctx, x):
            return x @ x

    x = torch.ones(2, 2, device="cuda")
    with context():
        assert (x @ x).dtype == torch.get_autocast_gpu_dtype() == dtype
        assert torch.is_autocast_enabled() and torch.is_autocast_enabled("cuda")
        assert InFloat32.apply(x @ x).dtype == torch.float32
        with torch.autocast("cuda", enabled=False):
            assert (x @ x).dtype == torch.float32
    assert (x @ x).dtype == torch.float32 and not torch.is_autocast_enabled()


def test_grad_scalers_skip_a_step_that_overflowed():
    for scaler in (torch.cuda.amp.GradScaler(), torch.GradScaler(), torch.amp.GradScaler("mps")):
        weight = nn.Parameter(torch.ones(2, device="cuda"))
        scaler.scale((weight * float("inf")).sum()).backward()
        scaler.step(torch.optim.SGD([weight], lr=1))
        scaler.update()
        assert (weight.tolist(), scaler.get_scale()) == ([1, 1], 2.0**15)
        scaler.update(torch.full((), 4.0, device="cuda"))
        assert scaler.get_scale() == 4


def test_cudnn_and_attention_switches_are_accepted():
    x = torch.randn(1, 2, 4, 8)
    with torch.backends.cudnn.flags(benchmark=True), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        on_device = F.scaled_dot_product_attention(*[x.cuda()] * 3)
    torch.testing.assert_close(on_device.cpu(), F.scaled_dot_product_attention(x, x, x))
    lstm = nn.LSTM(8, 4).cuda()
    lstm.flatten_parameters()
    assert lstm(x[0].cuda())[0].is_cuda


def test_tensor_types():
    x = torch.cuda.FloatTensor([1, 2])
    assert (str(x.device), x.dtype, x.tolist()) == ("keel:0", torch.float32, [1, 2])
    assert torch.cuda.LongTensor(2, 3).shape == (2, 3)
    assert isinstance(x, torch.cuda.FloatTensor) and not isinstance(x, torch.cuda.HalfTensor)
    assert not isinstance(x.cpu(), torch.cuda.FloatTensor)
    for kind in (torch.cuda.HalfTensor, "torch.cuda.HalfTensor", x.half().type()):
        converted = torch.ones(2).type(kind)
        assert (str(converted.device), converted.dtype) == ("keel:0", torch.float16)
    try:
        torch.set_default_tensor_type("torch.cuda.HalfTensor")
        assert isinstance(torch.zeros(1), torch.cuda.HalfTensor)
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert isinstance(torch.zeros(1), torch.FloatTensor)


def test_cuda_graphs():
    x, graph, side = torch.ones(3, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph, pool=torch.cuda.graph_pool_handle()):
        assert torch.cuda.is_current_stream_capturing()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            y = x * 2 + torch.ones(3, device="cuda")
        torch.cuda.current_stream().wait_stream(side)
    x.fill_(4)
    graph.replay()
    assert y.tolist() == [9, 9, 9]
    layer = nn.ReLU()
    assert torch.cuda.make_graphed_callables(layer, (torch.ones(1, device="cuda"),)) is layer
    assert not torch.cuda.is_current_stream_capturing()
