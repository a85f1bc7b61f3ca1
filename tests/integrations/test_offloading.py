import pytest


@pytest.mark.parametrize(("route", "device"), [("keel run", "cuda"), ("import", "keel")])
def test_an_optimizer_on_the_host_follows_the_cpu_in_less_memory(run_job, route, device):
    got, want = run_job(route, "offloading.py", device), run_job("cpu", "offloading.py", "cpu")
    assert got["losses"] == pytest.approx(want["losses"], rel=1e-4)
    assert got["losses"][-1] < 0.95 * got["losses"][0]
    assert got["copies"] < 1.5  # AdamW on the device would hold four
