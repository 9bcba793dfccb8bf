"""The torch back end on small programs, beside eager mode and torch.compile's defaults."""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from timing import Report, best_ns
from torch import nn

import pyhook
from pyhook import guards


def gelu(x: torch.Tensor) -> torch.Tensor:
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def mlp() -> nn.Module:
    layers = [nn.Linear(17, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 6)]
    return nn.Sequential(*layers).eval()


def small_bert() -> Any:
    import transformers  # late, so that `first_call` pays for every import that it needs

    sizes: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 128, "vocab_size": 1000}
    config = transformers.BertConfig(num_hidden_layers=12, num_attention_heads=4, **sizes)
    return transformers.BertModel(config).eval()


def accelerated(function: Any) -> Any:
    return pyhook.accelerate(function, backend="torch", fallback=False)


def all_hits(fast: Any, statements: dict[str, str], names: dict[str, Any]) -> dict[str, float]:
    """Microseconds for each statement. Fails unless compiled code served every timed call."""
    before = pyhook.stats(fast)
    times = best_ns(statements, {**names, "fast": fast}, seconds=4)
    after = pyhook.stats(fast)
    assert after.hits > before.hits
    assert (after.misses, after.fallbacks) == (before.misses, before.fallbacks)
    return {label: ns / 1000 for label, ns in times.items()}


def detail(times: dict[str, float]) -> str:
    return ", ".join(f"{label} {us:.2f} us" for label, us in times.items())


def bare_hit(report: Report) -> None:
    def add(a: Any, b: Any, c: Any) -> Any:
        return a + b + c

    def compiler(frame: pyhook.Frame) -> pyhook.Entry:
        checks = {name: guards.TensorMatchGuard(frame.f_locals[name]) for name in "abc"}
        return pyhook.Entry(lambda a, _b, _c: a, checks)

    fast = pyhook.accelerate(add, backend=compiler)
    peer = torch.compile(add, backend=lambda _graph, _examples: lambda a, _b, _c: (a,))
    a, b, c = (torch.randn(8, 32) for _ in range(3))
    assert fast(a, b, c) is peer(a, b, c) is a
    statements = {"pyhook": "fast(a, b, c)", "torch.compile": "peer(a, b, c)"}
    times = all_hits(fast, statements, {"peer": peer, "a": a, "b": b, "c": c})
    ratio = times["torch.compile"] / times["pyhook"]
    case = "hit, 3 tensors, empty target: times cheaper than torch.compile"
    report.row(case, ratio, at_least=15, detail=detail(times))


def end_to_end(report: Report, case: str, eager: Any, x: Any, target: float) -> dict[str, float]:
    fast, peer = accelerated(eager), torch.compile(eager)
    for _ in range(3):
        torch.testing.assert_close(fast(x), eager(x), rtol=1e-4, atol=1e-4)
        torch.testing.assert_close(peer(x), eager(x), rtol=1e-4, atol=1e-4)
    statements = {"pyhook": "fast(x)", "torch.compile": "peer(x)", "eager": "eager(x)"}
    times = all_hits(fast, statements, {"peer": peer, "eager": eager, "x": x})
    ratio = times["torch.compile"] / times["pyhook"]
    report.row(
        f"{case}: times faster than torch.compile", ratio, at_least=target, detail=detail(times)
    )
    return times


def dispatch_overhead(report: Report, model: Any, x: torch.Tensor) -> None:
    """Both with a graph that does nothing: what is left is guards, inputs and the result."""
    from pyhook.backends.torch import _kernels

    expected = model(x)
    outputs = (*expected.values(), torch.tensor(False))  # the last: no index was out of range
    idle = _kernels.Kernel(lambda _inputs: outputs, conditions=[], is_bare=True)

    def empty_back_end(graph: Any, examples: list[Any]) -> Callable[..., Any]:
        results = graph(*examples)
        return lambda *_inputs: results

    torch.compiler.reset()
    fast, peer = accelerated(model), torch.compile(model, backend=empty_back_end)
    with mock.patch.object(_kernels, "obtain", return_value=(idle, "left out")):
        fast(x)
    torch.testing.assert_close([fast(x), peer(x)], [expected, expected])
    times = all_hits(
        fast, {"pyhook": "fast(x)", "torch.compile": "peer(x)"}, {"peer": peer, "x": x}
    )
    ratio = times["torch.compile"] / times["pyhook"]
    case = "BERT: dispatch overhead, times lower than torch.compile's"
    report.row(case, ratio, at_least=8, detail=detail(times))


def compiles(report: Report, case: str, eager: Any, calls: list[Any], target: int) -> None:
    fast = accelerated(eager)
    for arguments in calls:
        torch.testing.assert_close(fast(*arguments), eager(*arguments))
    stats = pyhook.stats(fast)
    assert stats.hits >= 0.95 * len(calls)
    report.row(f"{case}: compiles", stats.compiles, at_most=target, detail=f"{stats.hits} hits")


def first_call() -> None:
    """Run in a process of its own: prints the seconds that the first call takes."""
    model, x = mlp(), torch.randn(1, 17)
    start = time.perf_counter()
    fast = accelerated(model)
    fast(x)
    seconds = time.perf_counter() - start
    torch.testing.assert_close(fast(x), model(x))
    assert pyhook.stats(fast).hits == 1
    print(seconds)


def warm_restart(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def run(name: str) -> float:
            caches = {"PYHOOK_CACHE_DIR": folder, "TORCHINDUCTOR_CACHE_DIR": f"{folder}/{name}"}
            command = [sys.executable, __file__, "first-call"]
            return float(subprocess.check_output(command, env=os.environ | caches))

        cold, warm = run("cold"), min(run("warm"), run("warm"))
    case = "MLP, first call of a second process: times faster than cold"
    report.row(case, cold / warm, at_least=5, detail=f"cold {cold:.1f} s, warm {warm:.2f} s")


def main() -> None:
    report = Report(f"torch {torch.__version__}, one thread")
    bare_hit(report)
    end_to_end(report, "GELU written out, 8x32", gelu, torch.randn(8, 32), 3)
    times = end_to_end(report, "MLP 17-64-64-6, batch 1", mlp(), torch.randn(1, 17), 1.6)
    report.row("MLP: times faster than eager", times["eager"] / times["pyhook"], at_least=1)
    bert, tokens = small_bert(), torch.randint(1000, (1, 8))
    end_to_end(report, "BERT, 12 layers, width 32, 8 tokens", bert, tokens, 1.5)
    dispatch_overhead(report, bert, tokens)

    batches = [(torch.randn(size, 17),) for size in range(1, 101)]
    compiles(report, "100 batch sizes", mlp(), batches, 4)
    step: Callable[..., Any] = lambda weight, gradient, rate: weight - rate * gradient  # noqa: E731
    rates = [(torch.randn(64), torch.randn(64), 0.1 * 0.99**index) for index in range(1000)]
    compiles(report, "1,000 learning rates", step, rates, 3)
    warm_restart(report)
    report.finish()


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        first_call() if sys.argv[1:] == ["first-call"] else main()
