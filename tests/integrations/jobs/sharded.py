"""Trains a small Llama with FSDP2, saves after each step, and resumes from the last whole save.

Without RANK it trains in one process, on whole batches. A rank kills itself in the step DIE_AT.
"""

import json
import os
import signal
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoints
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from transformers import LlamaConfig, LlamaForCausalLM

STEPS = 5
rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

torch.manual_seed(0)
sizes = {"hidden_size": 32, "intermediate_size": 75, "vocab_size": 101, "num_attention_heads": 2}
model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=3, **sizes))
batches = torch.randint(20, (STEPS, 4, 16))
if ranks > 1:
    dist.init_process_group("nccl", timeout=timedelta(seconds=300))
    for part in (*model.model.layers, model):
        fully_shard(part)
else:
    model.to(device)
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)


def state():
    weights, moments = get_state_dict(model, optimizer)
    return {"weights": weights, "moments": moments}


first = len(list(Path().glob("step*/.metadata")))
if first:
    checkpoints.load(loaded := state(), checkpoint_id=f"step{first - 1}")
    set_state_dict(
        model, optimizer, model_state_dict=loaded["weights"], optim_state_dict=loaded["moments"]
    )

losses = []
for step in range(first, STEPS):
    tokens = batches[step].chunk(ranks)[rank].to(device)
    loss = model(tokens, labels=tokens).loss
    if os.environ.get("DIE_AT") == str(step):
        os.kill(os.getpid(), signal.SIGKILL)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if ranks > 1:
        dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG)
        checkpoints.save(state(), checkpoint_id=f"step{step}")
    losses.append(loss.item())

if rank == 0:
    result = {"device": loss.device.type, "first": first, "losses": losses}
    Path("result.json").write_text(json.dumps(result))
if ranks > 1:
    dist.destroy_process_group()
