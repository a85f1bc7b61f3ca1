"""Loads a model from its files straight to the device, and notes the host's peak of own memory."""

import json
import sys
import threading
from pathlib import Path

import torch
from transformers import LlamaForCausalLM


def own_bytes():
    """It leaves out pages of files, which the system takes back, and a driver's mappings."""
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])


def watch():
    while not done.wait(0.005):
        seen.append(own_bytes())


torch.ones(1, device="cuda").item()
done, seen = threading.Event(), [own_bytes()]
watcher = threading.Thread(target=watch)
watcher.start()
model = LlamaForCausalLM.from_pretrained(sys.argv[1], device_map="cuda")
torch.cuda.synchronize()
done.set()
watcher.join()
weights = sum(weight.nbytes for weight in model.parameters())
result = {"device": model.device.type, "copies": (max(*seen, own_bytes()) - seen[0]) / weights}
result["peak"] = torch.cuda.max_memory_allocated() / weights
Path("result.json").write_text(json.dumps(result))
