import pytest


@pytest.fixture(scope="module")
def on_the_cpu(run_job):
    return run_job("cpu", "lora.py", "cpu")


@pytest.mark.parametrize(("route", "device"), [("keel run", "cuda"), ("import", "keel")])
def test_lora_follows_the_cpu(run_job, on_the_cpu, route, device):
    got = run_job(route, "lora.py", device)
    assert got["losses"] == pytest.approx(on_the_cpu["losses"], rel=1e-4)
    assert got["trained"] == pytest.approx(on_the_cpu["trained"], rel=1e-4)
    assert got["trained"] < 0.9 * got["losses"][0]
    assert got["merged"] == pytest.approx(got["trained"], rel=1e-4)
