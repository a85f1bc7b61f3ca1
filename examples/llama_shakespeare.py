"""Train a small Llama on the characters of Tiny Shakespeare, and sample from it."""

import common
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_keel.bench.workloads import Decoder, DecoderConfig


@torch.no_grad()
def sample(model: Decoder, tokens: Tensor, count: int, temperature: float = 0.8) -> Tensor:
    model.eval()
    for _ in range(count):
        logits = model(tokens[:, -model.config.seq :])[:, -1]
        tokens = torch.cat([tokens, (logits / temperature).softmax(-1).multinomial(1)], dim=1)
    return tokens


def main() -> None:
    parser = common.options(__doc__, 1000, 64, "a text file")
    parser.add_argument("--context", type=int, default=256, help="default: 256")
    parser.add_argument("--sample", type=int, default=500, help="characters to write (default 500)")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    text = common.shakespeare(args.data)
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    tokens = torch.tensor([codes[character] for character in text])
    config = DecoderConfig(
        dim=192,
        layers=4,
        heads=4,
        kv_heads=2,
        head_dim=48,
        ffn=512,
        vocab=len(alphabet),
        seq=args.context,
        batch=args.batch,
        dropout=0.1,
    )
    model = Decoder(config, args.device, torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps, eta_min=1e-4)

    for step in range(1, args.steps + 1):
        windows = common.random_windows(tokens, args.batch, args.context + 1).to(args.device)
        loss = F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        common.report(step, args.steps, loss)

    written = sample(model, tokens[None, :1].to(args.device), args.sample)
    print("\n" + "".join(alphabet[code] for code in written[0].tolist()))


if __name__ == "__main__":
    main()
