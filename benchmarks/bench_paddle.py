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
        "SOT's default": contextlib.nullcontext(),
        "SOT with its guard tree": guard_tree_guard(True),
        "to_static after install()": installed(),
    }
    with graphs_stubbed() as reached:
        warm(fast, eager, args)
        for (peer, setting), target in zip(settings.items(), (10, 1, None), strict=True):
            with setting:
                warm(static, eager, args)
                hits = count_hits(fast)
                ns = best_ns({"ours": "fast(*args)", "peer": "static(*args)"}, namespace)
            report.row(
                f"call to compiled code, {name}: {peer} / accelerate",
                ns["peer"] / ns["ours"],
                at_least=target,
                hits=hits(),
                detail=f"{ns['peer'] / 1e3:.1f} us, {ns['ours'] / 1e3:.2f} us",
            )
    assert pyhook.stats(fast).compiles == 1
    assert len(reached) == 3, "one graph each for accelerate, to_static and install()"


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
    report.finish()


if __name__ == "__main__":
    main()
