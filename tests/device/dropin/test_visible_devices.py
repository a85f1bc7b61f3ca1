"""CUDA_VISIBLE_DEVICES, which schedulers and users keep a job off a GPU with."""

import pytest
from environments import with_two_devices
from processes import run_python

pytestmark = pytest.mark.usefixtures("unset")


@pytest.fixture
def unset(monkeypatch):
    for name in ("KEEL_DEVICE", "CUDA_VISIBLE_DEVICES", "USE_KEEL"):
        monkeypatch.delenv(name, raising=False)


def test_it_hides_devices_until_one_is_opened():
    run_python(
        """
        import os, pytest
        count = torch.keel.device_count()
        assert count > 0
        torch_keel.dropin.enable()
        values = {"": 0, "-1": 0, "NoDevFiles": 0, "GPU-ffff": 0, f"{count},0": 0, "0": 1}
        for value, expected in (values | {" 0 , 99": 1, "0,0": 1, "0,-1,1": 1}).items():
            os.environ["CUDA_VISIBLE_DEVICES"] = value
            assert torch.cuda.device_count() == expected, value
            assert torch.cuda.is_available() == torch.accelerator.is_available() == (expected > 0)
            if not expected:
                with pytest.raises(RuntimeError, match="CUDA_VISIBLE_DEVICES=.* hides all"):
                    torch.ones(1, device="cuda")
        assert torch.ones(2, device="cuda").sum().item() == 2
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert torch.cuda.device_count() == 1
        """,
        CUDA_VISIBLE_DEVICES="",
    )


def test_keel_device_comes_first_and_takes_a_list(tmp_path):
    printed = run_python(
        """
        torch_keel.dropin.enable()
        print(torch.cuda.device_count(), torch.ones(2, device="cuda:1").sum().item())
        """,
        CUDA_VISIBLE_DEVICES="",
        **with_two_devices(tmp_path) | {"KEEL_DEVICE": " 1, 0 "},
    )
    assert printed == "2 2.0"
