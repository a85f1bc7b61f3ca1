"""What `keel doctor --full` adds for a report, and the run after a driver's crash."""

import os
import re
import signal
import subprocess

import pytest
import torch
from processes import command
from torch_keel.tools.cli import checks, doctor, main, privacy, rates


def test_the_full_report_has_rates_and_spills_and_no_folders(monkeypatch, capsys):
    def fails(_device):
        raise RuntimeError("cannot write /home/ada/.cache/x, nor /data/ada's work/cache/y")

    spilling = [("tile/product TILE_M=128", 255, 96)]
    monkeypatch.setattr(doctor._C, "spills", lambda _index: (40, spilling))
    monkeypatch.setattr(checks, "FULL", {"planted": fails})
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("KEEL_CACHE_DIR", "/data/ada's work/cache/")
    monkeypatch.setenv("MVK_CONFIG_SHADER_DUMP_DIR", "ada-dumps")
    main(["doctor", "--full"])
    report = capsys.readouterr().out
    assert "ada" not in report.replace("Ada", "")
    assert "cannot write ~/.cache/x, nor $KEEL_CACHE_DIR/y" in report
    assert re.search(
        r"spills +in 1 of 40 kernels\n +96 B, with 255 registers: tile/product", report
    )
    figures = re.findall(r"rate, .*? ([\d,.]+) (?:GFLOPS|GB/s)", report)
    assert len(figures) == 3 * torch.keel.device_count()


def test_rates_are_the_work_over_its_time(monkeypatch):
    monkeypatch.setattr(rates, "_product_seconds", lambda side, *_: 2 * side**3 / 50e9)
    monkeypatch.setattr(rates, "_copy_seconds", lambda size, _: 2 * size / 5e9)
    assert rates.product(0, torch.float32) == "50.0 GFLOPS at 1024 cubed"
    assert rates.copy(0) == "5.0 GB/s, read and written, for 64.00 MiB"


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("KEEL_DEVICE", "radeon", "radeon"),
        ("KEEL_CACHE_DIR", "/home/ada", "..."),
        ("VK_DRIVER_FILES", "/home/ada/radeon_icd.json:/ada", ".../radeon_icd.json:..."),
    ],
)
def test_settings_are_shown_without_their_paths(name, value, shown):
    assert privacy.setting(name, value) == f"{name}={shown}"


def test_the_run_after_a_crash_says_so_and_is_right(tmp_path):
    script = """
        import faulthandler, os, torch, torch_keel.testing
        faulthandler.enable()
        x = torch.randn(64, 64).half()
        on_device = x.to("keel")
        torch.keel.synchronize()
        torch_keel.testing.inject_faults(os.environ["FAULT"])
        product = (on_device @ on_device).cpu()
        torch.testing.assert_close(product, x @ x, atol=2e-2, rtol=2e-3)
    """

    def run(fault):
        settings = os.environ | {"KEEL_CACHE_DIR": str(tmp_path / "new"), "FAULT": fault}
        return subprocess.run(
            command(script), env=settings, capture_output=True, text=True, cwd=tmp_path, timeout=240
        )

    crashed = run("crash@1+")
    assert crashed.returncode == -signal.SIGSEGV
    assert "Fatal Python error" in crashed.stderr
    kernel = re.search("crashed while compiling the kernel ('.*')", crashed.stderr)[1]
    second = run("")
    assert second.returncode == 0, second.stderr
    assert f"{kernel}, so Keel" in second.stderr
