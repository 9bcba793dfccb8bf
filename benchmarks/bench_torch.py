"""The torch back end on toy programs, beside eager mode and torch.compile. All have their defaults.

These show the cost of a call. For what real models gain, see bench_models.py.
"""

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
from timing import Report, best_ns, count_hits
from torch import nn

import pyhook

WARM_UP = 100  # calls; enough for the trial against eager mode to end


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


def against_peer(
    report: Report, case: str, contenders: dict[str, Any], args: tuple[Any, ...], target: float
) -> dict[str, float]:
    """Reports how many times faster pyhook is than torch.compile, and gives all the times."""
    for _ in range(WARM_UP):
        contenders["pyhook"](*args)
    hits = count_hits(contenders["pyhook"])
    operands = {f"x{index}": value for index, value in enumerate(args)}
    statements = {label: f"{label}({', '.join(operands)})" for label in contenders}
    ns = best_ns(statements, contenders | operands, seconds=4)
    detail = ", ".join(f"{label} {time / 1000:.2f} us" for label, time in ns.items())
    ratio = ns["torch_compile"] / ns["pyhook"]
    case = f"{case}: times faster than torch.compile"
    report.row(case, ratio, at_least=target, hits=hits(), detail=detail)
    return ns


def bare_hit(report: Report) -> None:
    """Each side infers its own guards, and its compiled code does nothing."""

    def add(a: Any, b: Any, c: Any) -> Any:
        return a + b + c

    fast = pyhook.accelerate(add, backend=lambda _frame: pyhook.Entry(lambda a, _b, _c: a))
    peer = torch.compile(add, backend=lambda _graph, _examples: lambda a, _b, _c: (a,))
    args = tuple(torch.randn(8, 32) for _ in range(3))
    assert fast(*args) is peer(*args) is args[0]
    contenders = {"pyhook": fast, "torch_compile": peer}
    against_peer(report, "hit, 3 tensors, inferred guards, empty target", contenders, args, 15)


def end_to_end(report: Report, case: str, eager: Any, x: Any, target: float) -> dict[str, float]:
    compiled = {"pyhook": pyhook.accelerate(eager), "torch_compile": torch.compile(eager)}
    times = against_peer(report, case, compiled | {"eager": eager}, (x,), target)
    for contender in compiled.values():
        torch.testing.assert_close(contender(x), eager(x), rtol=1e-4, atol=1e-4)
    return times


def dispatch_overhead(report: Report, model: Any, x: torch.Tensor) -> None:
    """Both with a graph that does nothing: what is left is guards, inputs and the result."""
    from pyhook.backends.torch import _kernels

    expected = model(x)
    outputs = (*expected.values(), torch.tensor(False))  # the last: no index was out of range
    idle = _kernels.Kernel(lambda _inputs: outputs, conditions=[])

    def empty_back_end(graph: Any, examples: list[Any]) -> Callable[..., Any]:
        results = graph(*examples)
        return lambda *_inputs: results

    torch.compiler.reset()
    fast, peer = pyhook.accelerate(model), torch.compile(model, backend=empty_back_end)
    with mock.patch.object(_kernels, "obtain", return_value=(idle, "left out")):
        fast(x)
    torch.testing.assert_close([fast(x), peer(x)], [expected, expected])
    contenders = {"pyhook": fast, "torch_compile": peer}
    against_peer(report, "toy BERT, dispatch alone", contenders, (x,), 50)


def compiles(report: Report, case: str, eager: Any, calls: list[Any], target: int) -> None:
    fast = pyhook.accelerate(eager)
    for _ in range(2):  # the first pass is the warm-up, and its compiles count too
        hits = count_hits(fast)
        for arguments in calls:
            torch.testing.assert_close(fast(*arguments), eager(*arguments))
    report.row(f"{case}: compiles", pyhook.stats(fast).compiles, at_most=target, hits=hits())


def first_call() -> None:
    """Run in a process of its own: prints the seconds that the first call takes."""
    model, x = mlp(), torch.randn(1, 17)
    start = time.perf_counter()
    fast = pyhook.accelerate(model)
    fast(x)
    seconds = time.perf_counter() - start
    for _ in range(WARM_UP):
        torch.testing.assert_close(fast(x), model(x))
    assert pyhook.stats(fast).hits > 0 and pyhook.stats(fast).compiles == 1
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
    report = Report(f"Toy programs, torch {torch.__version__}, one thread")
    bare_hit(report)
    end_to_end(report, "GELU written out, 8x32", gelu, torch.randn(8, 32), 3)
    times = end_to_end(report, "MLP 17-64-64-6, batch 1", mlp(), torch.randn(1, 17), 1.6)
    report.row("MLP: times faster than eager", times["eager"] / times["pyhook"], at_least=1)
    bert, tokens = small_bert(), torch.randint(1000, (1, 8))
    end_to_end(report, "toy BERT, 12 layers, width 32, 8 tokens", bert, tokens, 1.5)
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
