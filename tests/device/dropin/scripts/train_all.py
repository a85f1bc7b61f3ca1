"""Runs the three scripts in one process, and then a child or a compiled function."""

import json
import multiprocessing
import sys

import torch
import train_accelerator
import train_cuda
import train_mps


def in_a_child(queue):
    queue.put(repr(torch.ones(1).cuda().device))


def branches(x):
    with torch.cuda.device(0), torch.autocast(x.device.type, enabled=x.device.type == "cuda"):
        y = x @ (torch.ones(2, device="cuda") + torch.ones(2).cuda()).expand(2, 2)
    return y + 1 if x.is_cuda and torch.cuda.is_available() else y


if __name__ == "__main__":
    report = {}
    for script in (train_cuda, train_mps, train_accelerator):
        device, losses = script.train()
        report[script.__name__] = str(device), losses
    if "--spawn" in sys.argv:
        context = multiprocessing.get_context("spawn")
        queue = context.SimpleQueue()
        child = context.Process(target=in_a_child, args=(queue,))
        child.start()
        child.join()
        report["child"] = child.exitcode or queue.get()
    else:
        compiled = torch.compile(branches, fullgraph=True)(torch.ones(1, 2).cuda())
        assert (compiled.dtype, compiled.tolist()) == (torch.float16, [[5, 5]])
    print(json.dumps(report))
