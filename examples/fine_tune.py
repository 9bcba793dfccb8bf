"""Fine-tunes all-MiniLM-L6-v2 to tell questions from orders, with one decorator on the whole step.

    pip install torch transformers
    python examples/fine_tune.py

The first run downloads the model, and takes a few minutes to compile the step.
"""

import itertools
import statistics
import time
from collections.abc import Callable

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import pyhook

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STEPS = 40
TASKS = ["water the plants", "lock the door", "call the dentist", "feed the cat"]
FORMS = {"Did you {}?": 0, "Who will {}?": 0, "Please {}.": 1, "Go and {} now.": 1}

tokenizer = AutoTokenizer.from_pretrained(MODEL)


def batch(task: str) -> dict[str, torch.Tensor]:
    texts = [form.format(task) for form in FORMS]
    tokens = tokenizer(texts, padding="max_length", max_length=12, return_tensors="pt")
    return {**tokens, "labels": torch.tensor(list(FORMS.values()))}


def fine_tune(decorator: Callable = lambda step: step) -> tuple[list[float], float]:
    """The loss at each step, and the milliseconds that a step usually took."""
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

    @decorator  # the added line: @pyhook.accelerate
    def step(inputs: dict[str, torch.Tensor]) -> float:
        optimizer.zero_grad()
        loss = model(**inputs).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        return loss.item()

    losses, times = [], []
    for inputs in itertools.islice(itertools.cycle(map(batch, TASKS)), STEPS):
        start = time.perf_counter()
        losses.append(step(inputs))
        times.append(time.perf_counter() - start)
    if hasattr(step, "__wrapped__"):
        print(pyhook.stats(step))
    return losses, statistics.median(times) * 1000


if __name__ == "__main__":
    expected, eager_ms = fine_tune()
    losses, fast_ms = fine_tune(pyhook.accelerate)
    torch.testing.assert_close(losses, expected, rtol=1e-3, atol=1e-4)
    print(f"the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}, as in eager mode")
    print(f"eager {eager_ms:.0f} ms a step, pyhook {fast_ms:.0f} ms")
