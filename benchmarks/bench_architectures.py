"""The forward pass of 40 architectures: which are captured whole, and whether any gets slower.

Name architectures to run only those. Dynamo runs with `fullgraph=True` and without Inductor, since
only its capture is counted. With `--capture-only`, pyhook also runs its graphs one operation at a
time, and nothing is timed.
"""

import contextlib
import sys
import time
from typing import Any, NamedTuple
from unittest import mock

import torch
import transformers
from architectures import ARCHITECTURES, Inputs, build
from timing import Report, best_seconds, count_hits

import pyhook
from pyhook.backends._tracing.outputs import leaves
from pyhook.backends.torch import _kernels

WARM_UP = 100  # calls; enough for the trial against eager mode to end
BATCHES = 4


class Outcome(NamedTuple):
    is_whole: bool
    is_right: bool
    detail: str


def tensors_of(model: Any, inputs: Inputs) -> list[torch.Tensor]:
    torch.manual_seed(0)
    return list(filter(torch.is_tensor, leaves(model(**inputs), torch.is_tensor)))


def agrees(contender: Any, model: Any, batches: list[Inputs]) -> bool:
    try:
        for inputs in batches:
            actual, expected = tensors_of(contender, inputs), tensors_of(model, inputs)
            torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4)
    except AssertionError:
        return False
    return True


def under_pyhook(model: Any, batches: list[Inputs]) -> Outcome:
    """Whole means that one entry, for the outermost call, serves all batches."""
    fast = pyhook.accelerate(model, backend="torch", fallback=False)
    try:
        is_right = agrees(fast, model, batches)
        hits = count_hits(fast)
        is_right &= agrees(fast, model, batches)
    except pyhook.CompileError as error:
        fast = pyhook.accelerate(model, backend="torch")
        return Outcome(False, agrees(fast, model, batches * 2), str(error).partition(": ")[2])
    return Outcome(hits() == 1 and pyhook.stats(fast).compiles == 1, is_right, "")


def under_dynamo(model: Any, batches: list[Inputs]) -> Outcome:
    torch.compiler.reset()
    try:
        peer = torch.compile(model, fullgraph=True, backend="eager")
        peer(**batches[0])
    except Exception as error:
        return Outcome(False, True, str(error).partition("\n")[0][:60])
    return Outcome(True, True, "")


def speed_up(model: Any, batches: list[Inputs]) -> tuple[float, bool]:
    """With the default settings. Also gives whether the results are right."""
    fast = pyhook.accelerate(model)
    is_right = agrees(fast, model, batches * (WARM_UP // BATCHES))
    runs = {
        label: lambda run=run: [run(**inputs) for inputs in batches]
        for label, run in (("eager", model), ("pyhook", fast))
    }
    seconds = best_seconds(runs, rounds=15)
    return seconds["eager"] / seconds["pyhook"], is_right


def uncompiled(_key: str, graph: Any, _check: Any) -> tuple[Any, str]:
    forward = graph.copy_of_module().forward
    return _kernels.Kernel(lambda inputs: forward(*inputs), graph.integer_conditions()), "traced"


def main(arguments: list[str]) -> None:
    is_timed = "--capture-only" not in arguments
    names = [each for each in arguments if each != "--capture-only"] or list(ARCHITECTURES)
    if unknown := set(names) - set(ARCHITECTURES):
        sys.exit(f"unknown names {sorted(unknown)}; choose from {list(ARCHITECTURES)}")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    report = Report(f"{len(names)} architectures, transformers {transformers.__version__}")
    whole, peer_whole, right, speed_ups = 0, 0, 0, {}
    without_inductor = mock.patch.object(_kernels, "_compiled", uncompiled)
    for name in names:
        model, start = build(name), time.process_time()
        batches = [ARCHITECTURES[name].inputs() for _ in range(BATCHES)]
        with contextlib.nullcontext() if is_timed else without_inductor:
            own = under_pyhook(model, batches)
        seconds, is_right = time.process_time() - start, own.is_right
        if is_timed:
            speed_ups[name], is_right_by_default = speed_up(model, batches)
            is_right &= is_right_by_default
        peer = under_dynamo(build(name), batches)
        detail = f"pyhook {'whole' if own.is_whole else f'NOT whole ({own.detail})'}"
        detail += f" in {seconds:.0f} s" + " and WRONG" * (not is_right)
        detail += f"; Dynamo {'whole' if peer.is_whole else f'NOT whole ({peer.detail})'}"
        if is_timed:
            case = f"{name}: times faster than eager"
            report.row(case, speed_ups[name], at_least=0.95, detail=detail)
        else:
            print(f"  {name:<20} {detail}", flush=True)
        whole, peer_whole = whole + own.is_whole, peer_whole + peer.is_whole
        right += is_right
    report.row("captured whole", whole, at_least=peer_whole + 1, detail=f"Dynamo {peer_whole}")
    report.row("with eager mode's results", right, at_least=len(names))
    if is_timed:
        report.headline("times faster than eager", speed_ups)
    report.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
