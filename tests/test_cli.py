import json
import re

import pytest
import torch
from torch_keel.bench import report, runner
from torch_keel.cli import doctor, main
from torch_keel.demo import data


def test_doctor_describes_and_tests_the_device(capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert torch.keel.get_device_name() in printed
    assert printed.count(" ok (") == len(doctor.CHECKS) * torch.keel.device_count()


def test_doctor_reports_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "CHECKS", {"planted": (lambda x: x + x.is_keel, 1e-4)})
    assert main(["doctor"]) == 1
    assert "FAILED" in capsys.readouterr().out


def test_bench_measures_both_devices(tmp_path, capsys):
    path = tmp_path / "report.json"
    arguments = "bench quickstart add --size tiny --baseline cpu --seconds 0.05 --profile --json"
    assert main([*arguments.split(), str(path)]) == 0
    results = json.loads(path.read_text())
    quickstart, add = results["entries"].values()
    assert quickstart["speed"] == quickstart["baseline"]["ms"] / quickstart["keel"]["ms"]
    assert results["geometric_mean"] == pytest.approx(quickstart["speed"])
    assert quickstart["keel"]["peak_allocated"] > 0
    assert quickstart["keel"]["profile"][0]["ms"] > 0
    assert add["keel"]["per_step"]["dispatches"] >= 1, "repeats were fused or dropped"
    assert re.search(r"\| quickstart .* \|\n\| add ", capsys.readouterr().out)


def test_bench_goes_on_after_a_crash(monkeypatch, capsys):
    def crash_on_the_first(job):
        yield {"device": job.device, "name": "fake", "torch": "2", "size": "tiny"}
        if job.device != "keel" or "quickstart" not in job.names:
            yield from ({"ms": 1.0, "spread": 0.0} for _ in job.names)
        yield {"error": "the process ended with status -11"}

    monkeypatch.setattr(runner, "_records", crash_on_the_first)
    results = runner.run(runner.Job(["quickstart", "resnet10"]), "cpu", lambda *_: None)
    assert [entry.get("speed") for entry in results["entries"].values()] == [None, 1]
    assert results["geometric_mean"] is None
    report.print_table(results)
    assert "failed" in capsys.readouterr().out


def test_bench_refuses_an_unknown_name(capsys):
    assert main(["bench", "resnet11"]) == 2
    assert "resnet10" in capsys.readouterr().err


def test_the_demo_follows_the_cpu(capsys):
    def result(device):
        assert main(["demo", "--sample", "--epochs", "1", "--device", device]) == 0
        found = re.search(r"test loss (\S+)  accuracy (\S+)%", capsys.readouterr().out)
        return float(found[1]), float(found[2])

    (loss, accuracy), (cpu_loss, cpu_accuracy) = result("keel"), result("cpu")
    assert loss == pytest.approx(cpu_loss, abs=2e-4)
    assert accuracy == pytest.approx(cpu_accuracy, abs=1)


@pytest.fixture
def offline(monkeypatch):
    def download(folder):
        raise RuntimeError("no network")

    monkeypatch.setattr(data, "download", download)


def test_without_any_source_the_demo_says_so_and_uses_the_sample(
    offline, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(data, "DEBIAN_FOLDER", tmp_path)
    fashion = data.load(tmp_path)
    assert (len(fashion.train), len(fashion.test)) == (1600, 400)
    assert "not installed" in capsys.readouterr().out
    assert sum(path.stat().st_size for path in data.SAMPLE_FOLDER.iterdir()) < 1e6


@pytest.mark.skipif(not data.DEBIAN_FOLDER.exists(), reason="needs dataset-fashion-mnist")
def test_offline_the_demo_reads_debians_package(offline, tmp_path):
    fashion = data.load(tmp_path)
    assert (len(fashion.train), len(fashion.test)) == (60_000, 10_000)
    torch.testing.assert_close(fashion.train[:1600], data.sample().train[:], rtol=0, atol=0)
