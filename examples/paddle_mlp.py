"""Trains a small Paddle model on handwritten digits, then classifies them one at a time.

Needs the `paddle` extra, and scikit-learn for the data.
"""

import logging
import sys
import time
from typing import Any

import paddle
from paddle import nn
from sklearn.datasets import load_digits

import pyhook

TRAINING_IMAGES = 1500
BATCH = 50


class Classifier(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU())
        self.scores = nn.Linear(32, 10)

    def forward(self, pixels: Any) -> Any:
        return self.scores(self.hidden(pixels / 16))


def train(model: Any, images: Any, labels: Any) -> None:
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    for _ in range(10):
        for start in range(0, len(images), BATCH):
            batch = slice(start, start + BATCH)
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            optimizer.clear_grad()


def classify(model: Any, images: list[Any]) -> tuple[list[int], float]:
    """The digits, and the microseconds that each took."""
    start = time.perf_counter()
    scores = [model(image) for image in images]
    elapsed = time.perf_counter() - start
    return [int(row.argmax()) for row in scores], elapsed / len(images) * 1e6


def main() -> None:
    log = logging.getLogger("pyhook")
    log.setLevel(logging.WARNING)  # importing Paddle has set the root logger to INFO
    paddle.seed(0)
    digits = load_digits()
    images, labels = paddle.to_tensor(digits.data, "float32"), paddle.to_tensor(digits.target)

    eager = Classifier()
    model = pyhook.accelerate(eager)
    train(model, images[:TRAINING_IMAGES], labels[:TRAINING_IMAGES])

    unseen = [image.unsqueeze(0) for image in images[TRAINING_IMAGES:]]
    model.eval()
    with paddle.no_grad():
        classify(model, unseen)  # compiles for this mode and batch size
        expected, eager_time = classify(eager, unseen)
        answers, fast_time = classify(model, unseen)
        assert answers == expected
        accuracy = (digits.target[TRAINING_IMAGES:] == answers).mean()
        print(f"accuracy {accuracy:.1%}; eager {eager_time:.0f} us, pyhook {fast_time:.0f} us")

        print("A hook is added to the last layer:")
        logging.basicConfig(format="  %(message)s", stream=sys.stdout, force=True)
        log.setLevel(logging.INFO)
        eager.scores.register_forward_post_hook(lambda _layer, _inputs, scores: -scores)
        assert paddle.allclose(model(unseen[0]), eager(unseen[0]), atol=1e-4)
    log.setLevel(logging.WARNING)
    print(pyhook.stats(model))


if __name__ == "__main__":
    main()
