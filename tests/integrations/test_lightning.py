import importlib
import pickle

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


@pytest.fixture(scope="module")
def on_the_cpu(run_job):
    return run_job("cpu", "classifier.py", "--accelerator=cpu")


@pytest.mark.parametrize(
    ("route", "accelerator", "precision", "tolerance"),
    [
        ("keel run", "cuda", "32-true", 1e-4),
        ("keel run", "gpu", "bf16-mixed", 2e-2),
        ("USE_KEEL", "mps", "32-true", 1e-4),
        ("import", "auto", "16-mixed", 5e-3),
    ],
)
def test_trainer_follows_the_cpu(run_job, on_the_cpu, route, accelerator, precision, tolerance):
    got = run_job(route, "classifier.py", "--accelerator", accelerator, "--precision", precision)
    assert got["dtype"] == str(DTYPES[precision])
    assert got["losses"] == pytest.approx(on_the_cpu["losses"], rel=tolerance)
    assert got["accuracy"] == pytest.approx(on_the_cpu["accuracy"], abs=2 * tolerance)
    assert len(got["losses"]) == 8 and got["losses"][-1] < got["losses"][0] / 2


def test_two_devices_follow_two_processes_on_the_cpu(run_job, two_devices):
    want = run_job("cpu", "classifier.py", "--accelerator=cpu", "--devices=2")
    got = run_job("keel run", "classifier.py", "--devices=auto")
    assert got["processes"] == 2
    assert got["losses"] == pytest.approx(want["losses"], rel=1e-4)
    assert got["accuracy"] == pytest.approx(want["accuracy"])


@pytest.mark.parametrize(
    "name",
    [
        "lightning.Trainer",
        "lightning.Fabric",
        "pytorch_lightning.Trainer",
        "lightning_fabric.Fabric",
    ],
)
def test_each_package_knows_the_device(name):
    package, kind = name.split(".")
    make = getattr(importlib.import_module(package), kind)
    for options in ({}, {"accelerator": "keel", "devices": [0]}, {"accelerator": "gpu"}):
        assert make(**options).strategy.root_device == torch.device("keel:0")
    assert make(accelerator="cpu").strategy.root_device == torch.device("cpu")
    made = make(devices="0,", precision="bf16-mixed")
    plugin = made.precision_plugin if kind == "Trainer" else made.strategy.precision
    with plugin.forward_context():
        assert torch.is_autocast_enabled("keel")
    assert pickle.loads(pickle.dumps(made.accelerator)).name() == "keel"
    with pytest.raises(ValueError, match="devices=99, but the devices are"):
        make(devices=99)


@pytest.mark.parametrize("accelerator", ["auto", "gpu"])
def test_a_strategy_may_name_the_device(accelerator):
    device = torch.device("keel:0")
    for strategy in (
        DDPStrategy(),
        DDPStrategy(parallel_devices=[device]),
        SingleDeviceStrategy(device),
    ):
        trainer = Trainer(accelerator=accelerator, strategy=strategy)
        assert (trainer.accelerator.name(), strategy.root_device) == ("keel", device)
    assert (
        Trainer(strategy=DDPStrategy(parallel_devices=[torch.device("cpu")])).accelerator.name()
        == "cpu"
    )
