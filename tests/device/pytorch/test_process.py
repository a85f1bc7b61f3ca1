"""Importing, forking, signals and exit. Each test starts an interpreter, which is slow."""

from processes import run_python

# Records work far faster than any device can run it.
BUSY = """
x = torch.ones(2048, 2048, device="keel")
def record_a_lot():
    for _ in range(40):
        x.copy_(x.t().contiguous())
"""


def test_importing_and_seeding_leave_the_gpu_closed():
    run_python(
        """
        torch.manual_seed(1)
        assert torch.keel.is_available()
        torch.keel.synchronize(), torch.keel.empty_cache(), torch.keel.get_rng_state()
        assert torch.keel.memory_allocated() == torch.keel.stats()["dispatches"] == 0
        torch.ones(2, requires_grad=True).sum().backward()
        assert not torch.keel.is_initialized()

        x = torch.eye(2, dtype=torch.float64).to("keel")
        assert torch.keel.is_initialized()
        try:
            x.igamma(x)
        except NotImplementedError as error:
            assert "aten::igamma" in str(error) and "KEEL_FALLBACK=error" in str(error)
        else:
            raise SystemExit("the fallback ran")
        """,
        KEEL_FALLBACK="error",
    )


def test_without_a_driver(tmp_path):
    missing = str(tmp_path / "no_driver.json")
    printed = run_python(
        """
        assert not torch.keel.is_available() and torch.keel.device_count() == 0
        torch.manual_seed(0)
        for _ in range(2):
            try:
                torch.ones(1, device="keel")
            except RuntimeError as error:
                print(error)
        torch.ones(2, requires_grad=True).sum().backward()
        """,
        VK_DRIVER_FILES=missing,
        VK_ICD_FILENAMES=missing,
    )
    assert "Vulkan driver" in printed
    assert "install" in printed.lower()


def test_a_forked_child_cannot_use_or_harm_the_device():
    printed = run_python(
        """
        import os, sys
        x, y = torch.ones(3, device="keel"), torch.ones(3, device="keel")
        if os.fork() == 0:
            del y
            torch.manual_seed(0)
            try:
                x.cpu()
            except RuntimeError as error:
                print(error)
            sys.exit(0)
        assert os.wait()[1] == 0
        print(y.tolist())
        """
    )
    assert "fork" in printed
    assert printed.endswith("[1.0, 1.0, 1.0]")


def test_ctrl_c_interrupts_a_wait_and_exit_drops_the_rest():
    printed = run_python(
        BUSY
        + """
import atexit, os, signal, threading
atexit.register(lambda: print("exiting"))
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    while True:
        record_a_lot()
        torch.keel.synchronize()
except KeyboardInterrupt:
    print("interrupted")
print(x[0, 0].item())
record_a_lot()
torch.keel.Event().record()
"""
    )
    assert printed.split() == ["interrupted", "1.0", "exiting"]


# The kernels have compiled, so that what follows waits only for the device.
WARM = """
import os, signal, time
from torch_keel import testing
x = torch.ones(64, device="keel")
(x + 1).sum().item(), x.add_(0).cpu()
"""


def test_ctrl_c_ends_any_long_wait_within_a_second():
    source = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
testing.inject_faults("stall@1")
def record():
    while True:
        x.add_(1)
for wait in (x.cpu, record, torch.keel.synchronize):
    start = time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, 1.0)
    try:
        wait()
    except KeyboardInterrupt:
        print(time.monotonic() - start < 2, end=" ", flush=True)
os._exit(0)
"""
    assert run_python(WARM + source) == "True True True"


def test_handlers_see_whole_operators_and_autograd():
    source = """
import signal
tensors = [torch.zeros(1 << 16, device="keel") for _ in range(100)]
weight, seen = torch.ones(1, device="keel", requires_grad=True), []
def handler(*_):
    seen.append((torch.stack([t[0] for t in tensors]).unique().numel(), (weight * 2).requires_grad))
signal.signal(signal.SIGALRM, handler)
for trial in range(8):
    signal.setitimer(signal.ITIMER_REAL, 0.05 + 0.01 * trial)
    while len(seen) == trial:
        torch._foreach_add_(tensors, 1)
print(set(seen))
"""
    assert run_python(source) == "{(1, True)}"


def test_a_handler_in_a_long_read_runs_above_autograd():
    source = """
weight = torch.ones(1, requires_grad=True)
def handler(*_):
    print((weight * 2).requires_grad, flush=True)
    os._exit(0)
signal.signal(signal.SIGALRM, handler)
testing.inject_faults("stall@1")
signal.setitimer(signal.ITIMER_REAL, 0.1)
x.nonzero()
"""
    assert run_python(WARM + source) == "True"
