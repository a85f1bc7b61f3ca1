"""A few flipped ReLUs move this job's gradients by nearly 1% on the CPU too, so distances are
measured from a float64 run, as for the reference workloads."""

import pytest


def distance(run, exact):
    pairs = zip(*([*each["losses"], each["evaluation"]] for each in (run, exact)), strict=True)
    return max(abs(got - want) for got, want in pairs)


@pytest.fixture(scope="module")
def on_the_cpu(run_job):
    return [run_job("cpu", "resnet.py", "cpu", dtype) for dtype in ("float64", "float32")]


@pytest.mark.parametrize(("route", "device"), [("keel run", "cuda"), ("import", "keel")])
def test_a_pretrained_resnet_follows_the_cpu(run_job, on_the_cpu, route, device):
    exact, rounded = on_the_cpu
    got = run_job(route, "resnet.py", device, "float32")
    assert got["losses"][0] == pytest.approx(exact["losses"][0], rel=1e-5)
    assert distance(got, exact) <= 5 * distance(rounded, exact)
    assert got["losses"][-1] < 0.8 * got["losses"][0]
    assert got["accuracy"] == exact["accuracy"]
