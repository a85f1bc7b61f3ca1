import gzip
import json
import lzma
import re

import pytest
import torch
from torch_keel.tools.bench import everyday, report, runner
from torch_keel.tools.cli import checks, doctor, main
from torch_keel.tools.demo import data


def test_doctor_describes_and_tests_the_device(capsys):
    assert main(["doctor"]) == 0
    printed = capsys.readouterr().out
    assert torch.keel.get_device_name() in printed
    assert printed.count(" ok (") == len(checks.QUICK) * torch.keel.device_count()


def test_the_full_report_has_a_wrong_result_and_goes_on(monkeypatch, capsys):
    planted = checks.Operator(lambda x: x * (1.001 if x.is_keel else 1), ((8,),))
    monkeypatch.setattr(checks, "FULL", {"planted": planted, "copies": checks.QUICK["copies"]})
    assert main(["doctor", "--full"]) == 1
    assert re.fullmatch(r"```\n.*planted +FAILED.*copies +ok.*```\n", capsys.readouterr().out, re.S)


@pytest.mark.parametrize("name", ["long sum, float16", "random numbers", "mask"])
def test_some_of_the_full_checks(name):
    checks.FULL[name]("keel")


def test_the_full_report_names_what_it_had_no_time_for(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "FULL_SECONDS", -1)
    main(["doctor", "--full"])
    assert capsys.readouterr().out.count("not run") == len(checks.FULL) * torch.keel.device_count()


def test_bench_measures_both_devices(tmp_path, capsys):
    path = tmp_path / "report.json"
    arguments = "bench quickstart add --size tiny --baseline cpu --seconds 0.05 --profile --json"
    assert main([*arguments.split(), str(path), "--prepare=600", "--mode=unfused:quickstart"]) == 0
    results = json.loads(path.read_text())
    quickstart, add = results["entries"].values()
    assert quickstart["speed"] == quickstart["baseline"]["ms"] / quickstart["keel"]["ms"]
    assert results["geometric_mean"] == pytest.approx(quickstart["speed"])
    assert quickstart["keel"]["peak_allocated"] > 0
    assert quickstart["keel"]["profile"][0]["ms"] > 0
    assert results["modes"]["unfused"]["entries"]["quickstart"]["same_bits"]
    assert add["keel"]["per_step"]["dispatches"] >= 1, "repeats were fused or dropped"
    assert re.search(r"\| quickstart .* \|\n\| add ", capsys.readouterr().out)


class FakeRemote:
    """A step takes 1 ms, or 2 in a mode. Keel's process dies of the quickstart."""

    def __init__(self, device, settings):
        self.device, self.settings, self.is_alive = device, settings, True

    def ask(self, request, name=None, mode=None, fingerprint=False, **_):
        assert self.is_alive
        if request == "describe":
            return {"device": self.device, "name": "fake", "torch": "2"}
        if (self.device, name) == ("keel", "quickstart"):
            self.kill()
            return {"error": "the process ended with status -11"}
        result = {"ms": 1.0 + (mode != "eager"), "spread": 0.0, "settings": self.settings}
        result["gpu_ms"] = len(self.device)
        return result | ({"weights": name + mode * (name == "resnet10")} if fingerprint else {})

    def kill(self):
        self.is_alive = False

    close = kill


def test_bench_goes_on_after_a_crash(monkeypatch, capsys):
    monkeypatch.setattr(runner, "Remote", FakeRemote)
    results = runner.run(runner.Job(["quickstart", "resnet10"]), "cpu", lambda *_: None)
    assert [entry.get("speed") for entry in results["entries"].values()] == [None, 1]
    assert results["geometric_mean"] is None
    report.print_table(results)
    assert "failed" in capsys.readouterr().out


def test_each_mode_of_bench_changes_only_its_sides(monkeypatch, capsys):
    monkeypatch.setattr(runner, "Remote", FakeRemote)
    arguments = "bench resnet10 llama15m gemms --prepare 60 --json - --mode tf32 --mode compile"
    assert main([*arguments.split(), "--mode=apple:llama15m,add", "--mode=unfused"]) == 1
    results = json.loads(capsys.readouterr().out)
    assert results["gemm_means"] == pytest.approx({"fp32": 1, "bf16": 1})
    tf32, compiled, apple, unfused = (mode["entries"] for mode in results["modes"].values())
    assert [tf32["resnet10"]["speed"], compiled["resnet10"]["speed"]] == [2, 1]
    assert [apple["llama15m"]["speed"], apple["add"]["speed"]] == [1, 0.5]
    assert apple["add"]["keel"]["settings"] == {"KEEL_EMULATE": "apple"}
    assert [unfused[name]["same_bits"] for name in ("resnet10", "llama15m")] == [False, True]


def test_bench_times_a_job_of_the_zoo(capsys):
    arguments = "bench rollout_fp32 --baseline none --size tiny --seconds 0.05 --prepare 600 --json"
    assert main(arguments.split()) == 0
    result = json.loads(capsys.readouterr().out)["entries"]["rollout_fp32"]["keel"]
    assert 0 < result["gpu_ms"] < 10 * result["ms"]
    assert result["peak_reserved"] > 0


def test_bench_names_the_jobs_whose_library_is_missing(monkeypatch, capsys):
    monkeypatch.setattr(runner, "Remote", FakeRemote)
    monkeypatch.setattr(everyday, "_LIBRARIES", {"vit_bf16": ["not_installed"]})
    assert main(["bench", "everyday", "--baseline", "cpu"]) == 0
    printed = capsys.readouterr().out
    assert "Skipped vit_bf16, which needs not_installed" in printed
    assert "11 zoo jobs, by the clock: 1.00" in printed
    assert "11 zoo jobs, in GPU time: 0.75" in printed
    assert main(["bench", "vit_bf16"]) == 2
    assert "not_installed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [("resnet11", "resnet10"), ("--mode fast", "capture"), ("add --mode compile", "workloads")],
)
def test_bench_refuses_an_unknown_name(arguments, hint, capsys):
    assert main(["bench", *arguments.split()]) == 2
    assert hint in capsys.readouterr().err


def test_the_demo_follows_the_cpu(capsys):
    def result(device):
        assert main(["demo", "--sample", "--epochs", "1", "--device", device]) == 0
        found = re.search(r"test loss (\S+)  accuracy (\S+)%", capsys.readouterr().out)
        return float(found[1]), float(found[2])

    (loss, accuracy), (cpu_loss, cpu_accuracy) = result("keel"), result("cpu")
    assert loss == pytest.approx(cpu_loss, abs=2e-4)
    assert accuracy == pytest.approx(cpu_accuracy, abs=1)


def test_the_sample_reaches_the_accuracy_that_it_promises(capsys):
    assert main(["demo", "--sample", "--device", "cpu"]) == 0
    promised, *_, reached = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert reached == pytest.approx(promised, abs=5) and reached > 65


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


def test_offline_the_demo_reads_debians_files(offline, monkeypatch, tmp_path):
    for packed in data.SAMPLE_FOLDER.glob("*.xz"):
        raw = lzma.decompress(packed.read_bytes())
        (tmp_path / f"{packed.stem}.gz").write_bytes(gzip.compress(raw, compresslevel=1))
    monkeypatch.setattr(data, "DEBIAN_FOLDER", tmp_path)
    fashion = data.load(tmp_path)
    assert "Debian" in fashion.source
    images, labels = fashion.train[:]
    assert (images.shape, images.min(), images.max()) == ((1600, 1, 28, 28), 0, 1)
    assert labels[:5].tolist() == [9, 0, 0, 3, 0]
