"""The Paddle back end beside eager mode and `paddle.jit.to_static`."""

import contextlib
import copy
import logging
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import paddle
from paddle import nn
from paddle.jit.sot.symbolic.compile_cache import FallbackWrapper
from paddle.jit.sot.utils.envs import guard_tree_guard
from timing import Report, best_ns, count_hits

import pyhook
from pyhook.backends import paddle as backend
from pyhook.backends.paddle._program import Program

# SOT needs 20 runs to learn which of its frames have graphs.
WARM_UP = 30
ROUNDS = 3


def blend(a: Any, b: Any, c: Any) -> Any:
    """Long enough for SOT to compile it with its default settings."""
    mixed = (a * b + c).tanh() * a - b
    return (mixed * mixed + a).sqrt() / (c + b) + mixed


class Wrapped(nn.Layer):
    """SOT starts no translation in Paddle's own files, so on its own a ResNet runs partly eagerly.

    Called from here it is one graph for every contender.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        return self.model(x)


def make_mlp() -> Any:
    layers = [nn.Linear(17, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64)]
    return nn.Sequential(*layers, nn.Tanh(), nn.Linear(64, 6))


def make_cnn() -> Any:
    block = [nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU()]
    return nn.Sequential(*block, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(8, 4))


def make_encoder() -> Any:
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128), num_layers=2)
    return nn.Sequential(encoder, nn.Flatten(), nn.Linear(16 * 64, 4))


def warm(function: Callable[..., Any], eager: Callable[..., Any], args: tuple[Any, ...]) -> None:
    for _ in range(WARM_UP):
        result = function(*args)
    np.testing.assert_allclose(result.numpy(), eager(*args).numpy(), rtol=1e-3, atol=1e-4)


@contextlib.contextmanager
def graphs_stubbed() -> Iterator[list[object]]:
    """Each graph runs once and then repeats its outputs, so that only dispatch is left."""
    reached: list[object] = []

    def repeating(run: Callable[..., Any]) -> Callable[..., Any]:
        def call(graph: Any, inputs: Any) -> Any:
            try:
                return graph.outputs
            except AttributeError:
                reached.append(graph)
                graph.outputs = run(graph, inputs)
                return graph.outputs

        return call

    with (
        mock.patch.object(FallbackWrapper, "__call__", repeating(FallbackWrapper.__call__)),
        mock.patch.object(Program, "__call__", repeating(Program.__call__)),
    ):
        yield reached


@contextlib.contextmanager
def installed() -> Iterator[None]:
    backend.install()
    try:
        yield
    finally:
        backend.uninstall()


def dispatch(report: Report, name: str, eager: Any, args: tuple[Any, ...]) -> None:
    fast = pyhook.accelerate(eager)
    static = paddle.jit.to_static(copy.deepcopy(eager))
    namespace = {"fast": fast, "static": static, "args": args}
    settings: dict[str, Any] = {
        "SOT's default": contextlib.nullcontext,
        "SOT with its guard tree": lambda: guard_tree_guard(True),
        "install()": installed,
    }
    translated = type(eager).forward if isinstance(eager, nn.Layer) else eager
    best = dict.fromkeys([*settings, "accelerate"], float("inf"))
    with graphs_stubbed() as reached:
        warm(fast, eager, args)
        hits, installed_hits = count_hits(fast), 1.0
        # These settings cannot be on at once, so they take turns.
        for peer, setting in list(settings.items()) * ROUNDS:
            with setting():
                warm(static, eager, args)
                share = count_hits(translated) if setting is installed else lambda: 1.0
                ns = best_ns({"accelerate": "fast(*args)", peer: "static(*args)"}, namespace, 0.5)
                installed_hits = min(installed_hits, share())
            best |= {label: min(best[label], time) for label, time in ns.items()}
    for peer, ours, target, its_hits in (
        ("SOT's default", "accelerate", 10, hits()),
        ("SOT with its guard tree", "accelerate", 1, hits()),
        ("SOT's default", "install()", 10, installed_hits),
    ):
        report.row(
            f"call to compiled code, {name}: {peer} / {ours}",
            best[peer] / best[ours],
            at_least=target,
            hits=its_hits,
            detail=f"{best[peer] / 1e3:.1f} us, {best[ours] / 1e3:.2f} us",
        )
    assert pyhook.stats(fast).compiles == 1
    assert len(reached) == 2 + ROUNDS, "one graph each for accelerate, to_static and install()"


def end_to_end(report: Report, mode: str) -> None:
    eager, args = make_mlp(), (paddle.randn([1, 17]),)
    fast, static = pyhook.accelerate(eager), paddle.jit.to_static(copy.deepcopy(eager))
    for _ in range(10):  # past the trial
        warm(fast, eager, args)
    warm(static, eager, args)
    hits = count_hits(fast)
    contenders = {"eager": eager, "fast": fast, "static": static}
    ns = best_ns({name: f"{name}(*args)" for name in contenders}, {**contenders, "args": args})
    case = f"MLP 17-64-64-64-6, batch 1, {mode}"
    for peer, name, target in (("static", "to_static", 1), ("eager", "eager", 0.95)):
        report.row(
            f"{case}: {name} / accelerate",
            ns[peer] / ns["fast"],
            at_least=target,
            hits=hits(),
            detail=f"{ns[peer] / 1e3:.0f} us, {ns['fast'] / 1e3:.0f} us",
        )


def training_step(model: Any, x: Any, labels: Any, optimizer: Any) -> Callable[[], float]:
    def step() -> float:
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return float(loss)

    return step


def training(report: Report, name: str, eager: Any, x: Any) -> None:
    """Only the model is accelerated: the loss, the backward pass and the optimizer are eager."""
    fast, labels = pyhook.accelerate(copy.deepcopy(eager)), paddle.randint(0, 4, x.shape[:1])
    steps = {
        label: training_step(model, x, labels, paddle.optimizer.SGD(1e-3, model.parameters()))
        for label, model in (("eager", eager), ("fast", fast))
    }
    for seed in range(WARM_UP):
        losses = [(paddle.seed(seed), step())[1] for step in steps.values()]
        np.testing.assert_allclose(*losses, rtol=1e-5)
    statements = {label: f"{label}()" for label in steps}
    best_ns(statements, steps, seconds=4)  # past the trial
    hits = count_hits(fast)
    ns = best_ns(statements, steps, seconds=8)
    report.row(
        f"a training step under SGD, {name}: eager / accelerate",
        ns["eager"] / ns["fast"],
        at_least=1,
        hits=hits(),
        detail=f"{ns['eager'] / 1e3:.0f} us, {ns['fast'] / 1e3:.0f} us",
    )


def main() -> None:
    paddle.seed(0)
    logging.getLogger("pyhook").setLevel(logging.WARNING)  # Paddle sets the root logger to INFO
    report = Report(f"Paddle {paddle.__version__}")
    dispatch(report, "3 tensors", blend, tuple(paddle.rand([8, 32]) + 1 for _ in range(3)))
    resnet = Wrapped(paddle.vision.models.resnet18())
    resnet.eval()
    dispatch(report, "resnet18", resnet, (paddle.randn([1, 3, 64, 64]),))
    end_to_end(report, "with gradients")
    with paddle.no_grad():
        end_to_end(report, "no_grad")
    training(report, "MLP, batch 8", make_mlp(), paddle.randn([8, 17]))
    training(report, "CNN with one block, batch 8", make_cnn(), paddle.randn([8, 3, 8, 8]))
    training(report, "two-layer encoder, batch 4", make_encoder(), paddle.randn([4, 16, 64]))
    resnet = paddle.vision.models.resnet18(num_classes=4)
    training(report, "resnet18, batch 4", resnet, paddle.randn([4, 3, 32, 32]))
    report.finish()


if __name__ == "__main__":
    main()
