"""Continues prompts with distilgpt2, accelerated by one added line.

    pip install torch transformers
    python examples/generate_text.py ["a prompt" ...]

The first run downloads the model and compiles it: once for a prompt, and once for a further token.
"""

import sys
import time
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

import pyhook

MODEL = "distilbert/distilgpt2"
PROMPTS = ["The lighthouse keeper opened the door and", "To bake a good loaf of bread, you"]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)
fast = pyhook.accelerate(model)  # the added line


def complete(generator: Any, prompts: list[str]) -> tuple[list[str], float]:
    """Each prompt with 32 more tokens, and the seconds that this took for one."""
    start, texts = time.perf_counter(), []
    for prompt in prompts:
        tokens = generator.generate(
            **tokenizer(prompt, return_tensors="pt"),
            max_new_tokens=32,
            repetition_penalty=1.3,
            pad_token_id=tokenizer.eos_token_id,
        )
        texts.append(tokenizer.decode(tokens[0], skip_special_tokens=True))
    return texts, (time.perf_counter() - start) / len(prompts)


def main(prompts: list[str]) -> None:
    for _ in range(2):  # compiles
        complete(fast, prompts)
    texts, seconds = complete(fast, prompts)
    expected, eager_seconds = complete(model, prompts)
    assert texts == expected
    print(*texts, sep="\n\n")
    print(f"\neager {eager_seconds:.2f} s a prompt, pyhook {seconds:.2f} s; the texts agree")
    print(pyhook.stats(fast))


if __name__ == "__main__":
    main(sys.argv[1:] or PROMPTS)
