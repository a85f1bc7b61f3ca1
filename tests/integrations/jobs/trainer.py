"""Fine-tunes DistilGPT2's first two layers with Transformers' Trainer, and then generates."""

import json
from pathlib import Path

from torch.distributed.tensor import DTensor
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
)

NAME = "distilbert/distilgpt2"
WHO = ("He", "She", "They", "We", "You", "It", "I", "One")

parser = HfArgumentParser(TrainingArguments)
parser.add_argument("--dropout", type=float, default=0.1)
arguments, extra = parser.parse_args_into_dataclasses()

tokenizer = AutoTokenizer.from_pretrained(NAME, pad_token="!")
dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), extra.dropout)
model = AutoModelForCausalLM.from_pretrained(NAME, n_layer=2, **dropouts)
# The commonest tokens come first, and the rest would be most of the weights.
model.resize_token_embeddings(4096)
model.generation_config.pad_token_id = tokenizer.pad_token_id


def collate(texts):
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return batch


texts = [f"{who} said that the house is{' very' * (i % 3)} red." for i, who in enumerate(WHO)]
arguments.remove_unused_columns = False
trainer = Trainer(model, arguments, collate, train_dataset=texts, eval_dataset=texts[:2])
trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
sharded = isinstance(model.transformer.h[0].mlp.c_fc.weight, DTensor)
trainer.save_model("final")
evaluation = trainer.evaluate()

prompt = tokenizer("She said that the", return_tensors="pt").to(model.device)
greedy = model.generate(**prompt, max_new_tokens=4, do_sample=False, use_cache=True)
sampled = model.generate(**prompt, max_new_tokens=4, do_sample=True, top_k=5, top_p=0.9)
beams = model.generate(**prompt, max_new_tokens=4, num_beams=2, repetition_penalty=1.2)
result = {
    "device": model.device.type,
    "processes": arguments.world_size,
    "sharded": sharded,
    "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
    "evaluation": evaluation["eval_loss"],
    "greedy": tokenizer.decode(greedy[0]),
    "sampled": tokenizer.decode(sampled[0]),
    "beams": tokenizer.decode(beams[0]),
}
if trainer.is_world_process_zero():
    Path("result.json").write_text(json.dumps(result))
