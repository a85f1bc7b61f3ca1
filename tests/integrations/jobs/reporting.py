"""What the small jobs share: the usual choice of device, a few words, and the result's file."""

import json
from pathlib import Path

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SENTENCES = [
    "the ferry leaves at nine",
    "a gull sits on the mast and waits",
    "the tide turns",
    "rain falls on the quay at noon",
    "the boat leaves the harbour at nine",
    "a bird waits",
    "the water turns at noon and falls",
    "the quay is wet",
]


def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = ["<pad>", "<end>", "<unk>", *sorted(set(" ".join(SENTENCES).split()))]
    made = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    made.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=made, pad_token="<pad>", eos_token="<end>")


def train(model, compute_loss, steps=4, lr=1e-3):
    optimizer, losses = torch.optim.Adam(model.parameters(), lr), []
    for _ in range(steps):
        loss = compute_loss()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def report(device, losses, outputs):
    """`outputs` are what inference gave after the training."""
    outputs = torch.as_tensor(outputs).detach().cpu().flatten().tolist()
    result = {"device": device.type, "losses": losses, "outputs": outputs}
    Path("result.json").write_text(json.dumps(result))
