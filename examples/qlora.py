"""Fine-tune a pretrained language model on Tiny Shakespeare with QLoRA, and sample from it.

The weights stay in NF4, adapters of rank 16 train with 8-bit AdamW, and layers are recomputed in
the backward pass. Llama 3 8B with --context 3072 fits in 7.5 GiB.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import bitsandbytes as bnb
import common
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig


def compiled_loss(model: Any, tokens: Tensor) -> Callable[[Tensor], Tensor]:
    """One layer's graph serves them all, and the head's never holds all the logits."""
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    with torch.no_grad():
        if not torch.equal(model(tokens).logits, head(decoder(tokens).last_hidden_state)):
            raise SystemExit("--model: this example is for models that do not rescale their logits")
    model.enable_input_require_grads()  # or the first layer would need a graph of its own
    for layer in decoder.layers:
        # Transformers' own checkpoint is inside `forward`, where a side effect stops Dynamo.
        layer.forward = partial(checkpoint, torch.compile(layer.forward), use_reentrant=False)

    @torch.compile
    def loss(hidden: Tensor, labels: Tensor) -> Any:
        return model.loss_function(head(hidden), labels, head.out_features)

    return lambda tokens: loss(decoder(tokens, use_cache=False).last_hidden_state, tokens)


def main() -> None:
    parser = common.options(__doc__, 100, 1, "a text file")
    add = parser.add_argument
    add(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name, or a folder",
    )
    add("--context", type=int, default=512, help="default: 512")
    add("--sample", type=int, default=100, help="tokens to write (default 100)")
    add("--output", default="adapter", help="the folder for the adapters (default: adapter)")
    args = parser.parse_args()
    torch.manual_seed(args.seed)

    tokenizer = AutoTokenizer.from_pretrained(args.model)
    tokens = torch.tensor(tokenizer(common.shakespeare(args.data), verbose=False).input_ids)
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=torch.bfloat16,
    )
    base = AutoModelForCausalLM.from_pretrained(
        args.model, quantization_config=nf4, dtype=torch.bfloat16, device_map=args.device
    )
    loss_of = compiled_loss(base, tokens[None, :8].to(args.device))
    model = get_peft_model(base, LoraConfig(r=16, target_modules="all-linear")).train()
    optimizer = bnb.optim.AdamW8bit([p for p in model.parameters() if p.requires_grad], lr=2e-4)

    for step in range(1, args.steps + 1):
        windows = common.random_windows(tokens, args.batch, args.context).to(args.device)
        with torch.autocast(windows.device.type, torch.bfloat16):
            loss = loss_of(windows)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, args.steps, loss)
    model.save_pretrained(args.output)

    prompt = tokenizer("ROMEO:\n", return_tensors="pt").to(args.device)
    with torch.compiler.set_stance("force_eager"):
        written = model.eval().generate(**prompt, max_new_tokens=args.sample, do_sample=True)
    print("\n" + tokenizer.decode(written[0]))


if __name__ == "__main__":
    main()
