from pathlib import Path

import pytest
import torch
import torch_keel

# The folders whose tests compute on a device in pytest's own process.
DEVICE_TIERS = [Path(__file__).with_name(tier) for tier in ("device", "drivers", "integrations")]


# The subgroups, registers and matrix cores that a software driver can emulate.
LIKENESSES = {
    "rdna3": dict(lanes=64, registers=256, shared_bytes=65536, matrix_rows=16, factor_copies=4),
    "xe2": dict(lanes=16, registers=128, shared_bytes=49152, matrix_rows=8, factor_copies=1),
}


def pytest_addoption(parser):
    parser.addoption("--like", choices=LIKENESSES, help="run that GPU's kernels on lavapipe")


def pytest_configure(config):
    for name, value in LIKENESSES.get(config.getoption("like"), {}).items():
        torch_keel._C.set_tuned(f"device.{name}", value)


def pytest_collection_modifyitems(config, items):
    """Tests marked `gpu` are collected only where there is one."""
    large = [item for item in items if item.get_closest_marker("gpu")]
    if large and torch.keel.get_device_properties().is_software:
        config.hook.pytest_deselected(items=large)
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@pytest.fixture(autouse=True)
def on_the_device(request):
    """Seed every test, and fail one that passed only because the CPU did the work."""
    torch.manual_seed(0)
    if not any(map(request.path.is_relative_to, DEVICE_TIERS)):
        yield
        return
    before = torch.keel.stats()["cpu_fallbacks"]
    yield
    torch.keel.synchronize()
    if not request.node.get_closest_marker("fallback"):
        assert torch.keel.stats()["cpu_fallbacks"] == before, "an operator ran on the CPU"
