import socket
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import LlamaConfig, LlamaForCausalLM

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


@pytest.fixture
def run_two_ranks(run_job, two_devices):
    def run(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            address = ("--master-addr=127.0.0.1", f"--master-port={unused.getsockname()[1]}")
        torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", *address)
        arguments = (*STEPS, "--per_device_train_batch_size=2", "--dropout=0", *arguments)
        return run_job("keel run", "trainer.py", *arguments, launcher=torchrun)

    return run


def test_two_ranks_follow_one_process_on_the_whole_batch(run_two_ranks, on_the_cpu):
    got = run_two_ranks()
    assert (got["processes"], got["sharded"]) == (2, False)
    assert got["losses"] == pytest.approx(on_the_cpu["losses"], rel=0.02)


def test_two_sharded_ranks_follow_one_process_and_resume(run_two_ranks, on_the_cpu, tmp_path):
    (config := tmp_path / "fsdp.json").write_text('{"state_dict_type": "SHARDED_STATE_DICT"}')
    sharding = ("--fsdp", f"--fsdp_config={config}")
    got = run_two_ranks(*sharding, "--save_strategy=steps", "--save_steps=3")
    assert (got["processes"], got["sharded"]) == (2, True)
    assert got["losses"] == pytest.approx(on_the_cpu["losses"], rel=0.02)
    assert got["greedy"] == on_the_cpu["greedy"]
    checkpoint = got["folder"] / "run/checkpoint-3"
    resumed = run_two_ranks(*sharding, f"--resume_from_checkpoint={checkpoint}")
    assert (resumed["losses"], resumed["evaluation"]) == (got["losses"], got["evaluation"])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_model_is_loaded_without_a_second_copy_on_the_host(run_job, tmp_path, monkeypatch):
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 8192}
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=6, **sizes))
    model.to_empty(device="cpu").save_pretrained(tmp_path)
    got = run_job("keel run", "loading.py", tmp_path)
    assert got["copies"] < 1.2 and got["peak"] < 1.05
    monkeypatch.setenv("KEEL_RECOVERY", "0")
    assert run_job("keel run", "loading.py", tmp_path)["copies"] < 0.3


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
