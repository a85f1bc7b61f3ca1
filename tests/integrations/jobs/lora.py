"""Trains LoRA adapters on SmolLM2's first two layers, then saves, reloads and merges them."""

import json
import sys
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
device = sys.argv[1]


def load(device):
    return AutoModelForCausalLM.from_pretrained(
        NAME, num_hidden_layers=2, dtype=torch.float32, device_map=device
    )


tokenizer = AutoTokenizer.from_pretrained(NAME)
texts = ["The ferry leaves at nine.", "Two gulls sat on the harbour wall all day."]
batch = tokenizer(texts, padding=True, return_tensors="pt").to(device)
batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)

torch.manual_seed(0)
model = get_peft_model(load(device), LoraConfig(r=4, lora_alpha=16, target_modules="all-linear"))
model.train()
optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
losses = []
for _ in range(5):
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
model.save_pretrained("adapter")

with torch.no_grad():
    merged = PeftModel.from_pretrained(load(device), "adapter").merge_and_unload()
    result = {
        "device": loss.device.type,
        "losses": losses,
        "trained": model.eval()(**batch).loss.item(),
        "merged": merged(**batch).loss.item(),
    }
Path("result.json").write_text(json.dumps(result))
