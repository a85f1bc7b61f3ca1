"""Fine-tune pretrained GPT-2 on Tiny Shakespeare through Transformers, and sample from it."""

import common
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    parser = common.options(__doc__, 200, 8, "a text file")
    add = parser.add_argument
    add("--model", default="openai-community/gpt2", help="a name on Hugging Face, or a folder")
    add("--context", type=int, default=256, help="default: 256")
    add("--sample", type=int, default=100, help="tokens to write (default 100)")
    add("--bf16", action="store_true", help="autocast to bfloat16")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    tokens = torch.tensor(tokenizer(common.shakespeare(args.data), verbose=False).input_ids)
    model = AutoModelForCausalLM.from_pretrained(args.model)
    model.to(args.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)

    for step in range(1, args.steps + 1):
        windows = common.random_windows(tokens, args.batch, args.context).to(args.device)
        with torch.autocast(windows.device.type, torch.bfloat16, enabled=args.bf16):
            loss = model(input_ids=windows, labels=windows, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, args.steps, loss)

    prompt = tokenizer("ROMEO:\n", return_tensors="pt").to(args.device)
    written = model.eval().generate(
        **prompt, max_new_tokens=args.sample, do_sample=True, pad_token_id=tokenizer.eos_token_id
    )
    print("\n" + tokenizer.decode(written[0]))


if __name__ == "__main__":
    main()
