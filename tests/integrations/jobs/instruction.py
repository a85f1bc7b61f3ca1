"""TRL's SFTTrainer on a small Llama, without padding where there is flash attention."""

import torch
from datasets import Dataset
from reporting import DEVICE, SENTENCES, report, tokenizer
from transformers import AutoModelForCausalLM, LlamaConfig
from trl import SFTConfig, SFTTrainer

torch.manual_seed(0)
words, on_gpu = tokenizer(), DEVICE == "cuda"
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
model = AutoModelForCausalLM.from_config(
    LlamaConfig(vocab_size=len(words), pad_token_id=0, eos_token_id=1, **sizes, **heads),
    attn_implementation="flash_attention_2" if on_gpu else "sdpa",
)
steps = {"max_steps": 4, "learning_rate": 1e-2, "logging_steps": 1, "save_steps": 4}
options = SFTConfig("run", bf16=False, padding_free=on_gpu, max_length=None, **steps)
data = Dataset.from_dict({"text": SENTENCES})
trainer = SFTTrainer(model, options, train_dataset=data, processing_class=words)
trainer.train()

prompts = words(SENTENCES[:3], padding=True, padding_side="left", return_tensors="pt").to(DEVICE)
prompts.pop("token_type_ids", None)
scored = {"output_logits": True, "return_dict_in_generate": True}
made = model.eval().generate(**prompts, max_new_tokens=2, **scored)
losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
report(model.device, losses, torch.stack(made.logits))
