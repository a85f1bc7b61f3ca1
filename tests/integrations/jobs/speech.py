"""Trains a small Whisper on a chirp, then transcribes it with the times of its words."""

from dataclasses import asdict

import torch
import torch.nn.functional as F
import whisper
from reporting import DEVICE, report, train

torch.manual_seed(0)
sizes = whisper.ModelDimensions(80, 1500, 16, 2, 1, 51865, 24, 16, 2, 2)
model = whisper.Whisper(sizes)
torch.nn.init.normal_(model.decoder.positional_embedding, std=0.1)
torch.nn.init.normal_(model.decoder.token_embedding.weight, std=0.1)
torch.save({"dims": asdict(sizes), "model_state_dict": model.state_dict()}, "small.pt")
model = whisper.load_model("small.pt")

audio = torch.sin(torch.linspace(0, 100, 16000) ** 2)
mel = whisper.log_mel_spectrogram(whisper.pad_or_trim(audio), device=DEVICE)
words = whisper.tokenizer.get_tokenizer(True, language="en", task="transcribe")
start, text = words.sot_sequence_including_notimestamps, words.encode(" The tide turns.")
tokens = torch.tensor([[*start, *text, words.eot]], device=DEVICE)
losses = train(
    model, lambda: F.cross_entropy(model(mel[None], tokens[:, :-1])[0], tokens[0, 1:]), lr=0.02
)

options = {"temperature": 0, "fp16": False, "without_timestamps": True, "sample_len": 4}
result = model.transcribe(audio, language="en", word_timestamps=True, **options)
report(model.device, losses, [segment["avg_logprob"] for segment in result["segments"]])
