import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from environments import with_entry_point, with_two_devices

RANKS = Path(__file__).with_name("ranks.py")
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def test_two_ranks_under_torchrun(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=gpu"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    settings = {"KEEL_FALLBACK": "error", "GLOO_SOCKET_IFNAME": LOOPBACK}
    done = subprocess.run(
        [sys.executable, "-m", "torch_keel", "run", *torchrun, RANKS],
        env=os.environ | with_entry_point(tmp_path) | with_two_devices(tmp_path) | settings,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.split()[-1] == "a_dead_peer"
    assert "Time stats" not in done.stderr


@pytest.mark.parametrize("backend", ["gloo", "nccl", None])
def test_keel_tensors_need_no_drop_in(backend, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    try:
        gathered = torch.zeros(3, device="keel")
        dist.all_gather([gathered], torch.arange(3.0, device="keel"))
        dist.barrier()
        assert gathered.tolist() == [0, 1, 2]
    finally:
        dist.destroy_process_group()
