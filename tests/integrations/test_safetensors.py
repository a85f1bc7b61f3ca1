import pytest


@pytest.mark.parametrize(
    ("route", "device"),
    [("keel run", "cuda"), ("USE_KEEL", "cuda"), ("USE_KEEL", "mps"), ("import", "keel")],
)
def test_tensors_load_straight_onto_the_device(run_job, route, device):
    assert run_job(route, "weights.py", device)["stored"] == ["0.weight", "1.bias"]
