from pathlib import Path

import pytest
import torch
import torch_keel  # noqa: F401

# The folders whose tests compute on a device in pytest's own process.
DEVICE_TIERS = [Path(__file__).with_name(tier) for tier in ("device", "integrations")]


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
