"""Semantic search with all-MiniLM-L6-v2, accelerated by one decorator.

    pip install torch transformers
    python examples/embed_sentences.py ["a question" ...]

The first run downloads the model and compiles it twice: for the first length, then for any length.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import pyhook

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat sleeps on the warm windowsill.",
    "Interest rates rose for the third time this year, and the markets fell.",
    "The next train to the airport leaves from platform four.",
    "Whisk two eggs with a cup of flour, some milk and a pinch of salt, then fry thinly.",
    "Heavy rain is expected tomorrow.",
    "The striker scored twice in the last ten minutes of the match.",
]
QUESTIONS = ["How do I make pancakes?", "Should I take an umbrella?", "Who won the football game?"]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModel.from_pretrained(MODEL)


@pyhook.accelerate(backend="torch")
def embed(input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
    """The mean of each sentence's token vectors, scaled to length one."""
    vectors = model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
    weights = attention_mask.unsqueeze(-1)
    return torch.nn.functional.normalize((vectors * weights).sum(1) / weights.sum(1), dim=1)


def embed_all(function: Callable[..., Any], texts: list[str]) -> tuple[torch.Tensor, float]:
    """One vector for each text, and the milliseconds that one took."""
    encoded = [tokenizer(text, truncation=True, return_tensors="pt") for text in texts]
    start = time.perf_counter()
    vectors = [function(tokens["input_ids"], tokens["attention_mask"]) for tokens in encoded]
    return torch.cat(vectors), (time.perf_counter() - start) / len(texts) * 1000


@torch.no_grad()
def main(questions: list[str]) -> None:
    for _ in range(10):  # compiles, then lets the trial against eager mode finish
        embed_all(embed, SENTENCES)
    vectors, fast_ms = embed_all(embed, SENTENCES)
    expected, eager_ms = embed_all(embed.__wrapped__, SENTENCES)
    torch.testing.assert_close(vectors, expected, rtol=1e-3, atol=1e-4)

    for question, scores in zip(questions, embed_all(embed, questions)[0] @ vectors.T, strict=True):
        print(f"{question}\n    {SENTENCES[scores.argmax()]} ({scores.max():.2f})")
    print(f"\neager {eager_ms:.1f} ms a sentence, pyhook {fast_ms:.1f} ms; the vectors agree")
    print(pyhook.stats(embed))


if __name__ == "__main__":
    main(sys.argv[1:] or QUESTIONS)
