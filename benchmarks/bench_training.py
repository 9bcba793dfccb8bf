"""A whole training step under one decorator, beside eager mode and torch.compile's defaults."""

import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from timing import Report, best_ns, count_hits
from torch import nn

import pyhook

STEPS = 100
LABELS = torch.arange(8) % 4


def encoder() -> tuple[nn.Module, torch.Tensor, Any]:
    config = transformers.BertConfig(
        vocab_size=512,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=64,
        num_labels=4,
    )
    model = transformers.BertForSequenceClassification(config)
    return model, torch.randint(512, (8, 16)), torch.optim.AdamW(model.parameters(), 1e-3)


def cnn() -> tuple[nn.Module, torch.Tensor, Any]:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    model = nn.Sequential(*block(3, 8), *block(8, 16), nn.Flatten(), nn.Linear(256, 4))
    return model, torch.randn(8, 3, 16, 16), torch.optim.SGD(model.parameters(), 1e-2, 0.9)


MODELS = {"two-layer encoder, AdamW": (encoder, 2.5), "small CNN, SGD": (cnn, 1.3)}


def make_step(make: Callable[[], Any]) -> tuple[Callable[..., torch.Tensor], torch.Tensor]:
    torch.manual_seed(0)
    model, inputs, optimizer = make()

    def step(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        output = model(x)
        loss = nn.functional.cross_entropy(getattr(output, "logits", output), y)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    return step, inputs


def losses(step: Callable[..., torch.Tensor], x: torch.Tensor) -> tuple[torch.Tensor, float]:
    """Those of the first steps, and the seconds that they took."""
    torch.manual_seed(0)
    start = time.perf_counter()
    return torch.stack([step(x, LABELS) for _ in range(STEPS)]), time.perf_counter() - start


def main() -> None:
    torch.set_num_threads(1)
    report = Report(f"Whole training steps, torch {torch.__version__}, one thread")
    for name, (make, target) in MODELS.items():
        eager, x = make_step(make)
        fast, peer = pyhook.accelerate(make_step(make)[0]), torch.compile(make_step(make)[0])
        (expected, _), (actual, own_start), (_, peer_start) = (
            losses(s, x) for s in (eager, fast, peer)
        )
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)
        hits, steps = count_hits(fast), {"pyhook": fast, "peer": peer, "eager": eager}
        statements = {label: f"{label}(x, y)" for label in steps}
        ns = best_ns(statements, {**steps, "x": x, "y": LABELS}, seconds=10)
        detail = "pyhook {:.2f} ms, torch.compile {:.2f} ms, eager {:.2f} ms".format(
            *(each / 1e6 for each in ns.values())
        )
        speed_up = ns["eager"] / ns["pyhook"]
        report.row(
            f"{name}: times faster than eager",
            speed_up,
            at_least=target,
            hits=hits(),
            detail=detail,
        )
        detail = (
            f"the first {STEPS} steps: pyhook {own_start:.0f} s, torch.compile {peer_start:.0f} s"
        )
        report.row(
            f"{name}: times faster than torch.compile",
            ns["peer"] / ns["pyhook"],
            at_least=1,
            detail=detail,
        )
    report.finish()


if __name__ == "__main__":
    main()
