"""Reads token ids from standard input, and writes the f32 logits of `transformers` after each.

reference_logits.py MODEL_FOLDER
"""

import sys

import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    tokens = torch.tensor([[int(word) for word in sys.stdin.read().split()]])
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
    with torch.inference_mode():
        sys.stdout.buffer.write(model(tokens).logits.numpy().tobytes())


if __name__ == "__main__":
    main()
