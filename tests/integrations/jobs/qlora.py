"""QLoRA of the real SmolLM2 through TRL, and the same model loaded back from its 4-bit files."""

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from reporting import DEVICE, SENTENCES, report
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig
from trl import SFTConfig, SFTTrainer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"

nf4 = BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
)
AutoModelForCausalLM.from_pretrained(
    NAME, quantization_config=nf4, dtype=torch.float32
).save_pretrained("nf4")
base = AutoModelForCausalLM.from_pretrained("nf4")
torch.manual_seed(0)
model = get_peft_model(base, LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM"))

steps = {"max_steps": 3, "learning_rate": 1e-3, "logging_steps": 1, "save_steps": 3}
options = SFTConfig("run", bf16=False, optim="paged_adamw_8bit", **steps)
data = Dataset.from_dict({"text": SENTENCES[:2]})
words = AutoTokenizer.from_pretrained(NAME)
trainer = SFTTrainer(model, options, train_dataset=data, processing_class=words)
trainer.train()
assert any(state["state1"].dtype == torch.uint8 for state in trainer.optimizer.state.values())

# Not in evaluation mode, where some CPUs would repack the weights and multiply in bf16.
with torch.no_grad():
    scores = model(**words(SENTENCES[0], return_tensors="pt").to(DEVICE)).logits[0, -1, :256]
losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
report(model.device, losses, scores)
