"""FSDP2 and its checkpoints, with each rank in a network namespace of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent / "jobs/sharded.py"
ADDRESSES = ("10.0.0.1", "10.0.0.2")


def network_of(process):
    return Path(f"/proc/{process}/ns/net").readlink()


@pytest.fixture
def machines():
    """For each of two new namespaces, which one cable joins, the words that run a command in it."""
    unshare = ["unshare", "--user", "--map-root-user", "--net"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("this needs Linux's unshare, nsenter and ip")
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this user may not make namespaces")
    holders = []

    def hold(*command):
        """A namespace lasts while cat waits for its input to end."""
        holder = subprocess.Popen([*command, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        holders.append(holder)
        holder.stdin.write(b"ready\n")
        holder.stdin.flush()
        assert holder.stdout.readline() == b"ready\n"
        return ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    def run(machine, command):
        subprocess.run([*machine, *command.split()], check=True)

    try:
        first = hold(*unshare)
        second = hold(*first, "unshare", "--net")
        assert len({network_of(pid) for pid in ("self", *(each.pid for each in holders))}) == 3
        run(first, f"ip link add cable type veth peer name cable netns {holders[1].pid}")
        for machine, address in zip((first, second), ADDRESSES, strict=True):
            run(machine, f"ip address add {address}/24 dev cable")
            run(machine, "ip link set cable up")
            run(machine, "ip link set lo up")
        yield first, second
    finally:
        for holder in holders:
            holder.communicate()


def run_ranks(machines, folder, **of_the_second):
    """Each rank's exit status and what it printed."""
    folder.mkdir(exist_ok=True)
    group = {"MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500", "WORLD_SIZE": "2"}
    shared = os.environ | group | {"GLOO_SOCKET_IFNAME": "cable", "KEEL_FALLBACK": "error"}
    logs, ranks = [folder / f"rank{rank}.txt" for rank in range(2)], []
    try:
        for rank, machine in enumerate(machines):
            own = {"RANK": str(rank), "LOCAL_RANK": "0"} | (of_the_second if rank else {})
            command = [*machine, sys.executable, "-m", "torch_keel", "run", SCRIPT]
            with logs[rank].open("w") as log:
                ranks.append(subprocess.Popen(command, cwd=folder, env=shared | own, stderr=log))
        return [rank.wait(timeout=900) for rank in ranks], [log.read_text() for log in logs]
    finally:
        for rank in ranks:
            rank.kill()


def result_in(folder):
    return json.loads((folder / "result.json").read_text())


def test_two_machines_follow_one_process_and_resume_after_a_kill(run_job, machines, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    statuses, logs = run_ranks(machines, whole)
    assert statuses == [0, 0], logs
    got, want = result_in(whole), run_job("cpu", "sharded.py")
    assert got["device"] == "keel"
    assert got["losses"] == pytest.approx(want["losses"], rel=1e-4)
    assert got["losses"][-1] < 0.95 * got["losses"][0]

    start = time.monotonic()
    statuses, logs = run_ranks(machines, broken, DIE_AT="2")
    assert statuses == [1, -signal.SIGKILL] and "by peer" in logs[0], logs
    assert time.monotonic() - start < 300  # the group's timeout

    statuses, logs = run_ranks(machines, broken)
    assert statuses == [0, 0], logs
    assert result_in(broken) == got | {"first": 2, "losses": got["losses"][2:]}
