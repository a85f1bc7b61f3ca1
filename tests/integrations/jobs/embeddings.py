"""Trains a small sentence-transformers model on pairs, then encodes and searches."""

import torch
from datasets import Dataset
from reporting import SENTENCES, report, tokenizer
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
    util,
)
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from transformers import BertConfig, BertModel

torch.manual_seed(0)
words = tokenizer()
no_dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
config = BertConfig(vocab_size=len(words), num_attention_heads=2, **sizes, **no_dropout)
for part in (words, BertModel(config)):
    part.save_pretrained("small")

model = SentenceTransformer("small")
pairs = Dataset.from_dict({"anchor": SENTENCES[:4], "positive": SENTENCES[4:]})
options = SentenceTransformerTrainingArguments(
    "run", max_steps=4, learning_rate=1e-3, logging_steps=1
)
trainer = SentenceTransformerTrainer(
    model, options, pairs, loss=MultipleNegativesRankingLoss(model)
)
trainer.train()

vectors = model.encode(SENTENCES, convert_to_tensor=True)
hits = util.semantic_search(vectors[:4], vectors[4:], top_k=2)
losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
report(vectors.device, losses, [hit["score"] for query in hits for hit in query])
