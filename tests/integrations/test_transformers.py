import socket

import pytest
import torch
from safetensors.torch import load_file

STEPS = (
    *("--output_dir=run", "--max_steps=4", "--learning_rate=3e-4", "--logging_steps=1"),
    *("--bf16", "--gradient_checkpointing", "--report_to=none", "--save_strategy=no"),
)
BATCH = "--per_device_train_batch_size=4"


@pytest.fixture(scope="module")
def on_the_cpu(run_job):
    return run_job("cpu", "trainer.py", *STEPS, BATCH, "--dropout=0", "--use_cpu")


def test_trainer_follows_the_cpu(run_job, launch, on_the_cpu):
    got = run_job("keel run", "trainer.py", *STEPS, BATCH, "--dropout=0")
    assert got["losses"] == pytest.approx(on_the_cpu["losses"], rel=0.02)
    assert got["evaluation"] == pytest.approx(on_the_cpu["evaluation"], rel=0.02)
    assert got["losses"][-1] < got["losses"][0] / 2
    assert got["greedy"] == on_the_cpu["greedy"]
    assert got["greedy"].startswith("She said that the house is")
    assert got["beams"] == on_the_cpu["beams"]
    load = "import sys, torch; torch.load(sys.argv[1], 'cpu', weights_only=False)"
    launch("cpu", "-c", load, got["folder"] / "final/training_args.bin")


def test_two_ranks_follow_one_process_on_the_whole_batch(run_job, on_the_cpu, two_devices):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = ("--master-addr=127.0.0.1", f"--master-port={unused.getsockname()[1]}")
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", *address)
    half = "--per_device_train_batch_size=2"
    got = run_job("keel run", "trainer.py", *STEPS, half, "--dropout=0", launcher=torchrun)
    assert got["processes"] == 2
    assert got["losses"] == pytest.approx(on_the_cpu["losses"], rel=0.02)


@pytest.mark.parametrize("route", ["keel run", "import"])
def test_a_resumed_run_ends_with_the_same_bits(run_job, route):
    """Dropout is on, so the device's RNG state must be in the checkpoint too."""
    arguments = (*STEPS, BATCH, "--save_strategy=steps", "--save_steps=3")
    whole = run_job(route, "trainer.py", *arguments)
    checkpoint = whole["folder"] / "run" / "checkpoint-3"
    resume = (f"--resume_from_checkpoint={checkpoint}", "--save_strategy=no")
    resumed = run_job(route, "trainer.py", *arguments, *resume)
    got, want = (load_file(run["folder"] / "final/model.safetensors") for run in (resumed, whole))
    torch.testing.assert_close(got, want, rtol=0, atol=0)
    saved = load_file(checkpoint / "model.safetensors")
    assert not any(saved[name].equal(want[name]) for name in want)
    assert (resumed["losses"], resumed["sampled"]) == (whole["losses"], whole["sampled"])
