"""Runs the three scripts in one process, which starts Python once, and reports on its child."""

import json
import multiprocessing
import sys

import torch
import train_accelerator
import train_cuda
import train_mps


def in_a_child(queue):
    queue.put(str(torch.ones(1).cuda().device))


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
    print(json.dumps(report))
