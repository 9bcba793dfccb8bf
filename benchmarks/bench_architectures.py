"""The forward pass of 40 architectures: which are captured whole, and whether any gets slower.

Name architectures to run only those. Dynamo runs with `fullgraph=True` and without Inductor, since
only its capture is counted.
"""

import copy
import sys
from typing import Any, NamedTuple

import torch
import transformers
from architectures import ARCHITECTURES, Inputs, build
from timing import Report, best_seconds, count_hits

import pyhook
from pyhook.backends._tracing.outputs import leaves

WARM_UP = 100  # calls; enough for the trial against eager mode to end
BATCHES = 4


class Outcome(NamedTuple):
    is_whole: bool
    is_right: bool
    detail: str

    def __str__(self) -> str:
        return "whole" if self.is_whole else f"NOT whole ({self.detail[:70]})"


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


def accelerated(model: Any, **options: Any) -> Any:
    """A copy, since submodules that are accelerated on their own would also serve the original."""
    return pyhook.accelerate(copy.deepcopy(model), **options)


def under_pyhook(model: Any, batches: list[Inputs]) -> Outcome:
    """Whole means that one entry, for the outermost call, serves all batches."""
    fast = accelerated(model, fallback=False)
    try:
        is_right = agrees(fast, model, batches)
        hits = count_hits(fast)
        is_right &= agrees(fast, model, batches)
    except pyhook.CompileError as error:
        return Outcome(False, True, str(error).partition(": ")[2])
    return Outcome(hits() == 1 and pyhook.stats(fast).compiles == 1, is_right, "")


def under_dynamo(model: Any, batches: list[Inputs]) -> Outcome:
    torch.compiler.reset()
    try:
        peer = torch.compile(model, fullgraph=True, backend="eager")
        peer(**batches[0])
    except Exception as error:
        return Outcome(False, True, str(error).partition("\n")[0])
    return Outcome(True, True, "")


def speed_up(model: Any, batches: list[Inputs]) -> tuple[float, bool]:
    """With the default settings. Also gives whether the results are right."""
    fast = accelerated(model)
    is_right = agrees(fast, model, batches * (WARM_UP // BATCHES))
    runs = {
        label: lambda run=run: [run(**inputs) for inputs in batches]
        for label, run in (("eager", model), ("pyhook", fast))
    }
    seconds = best_seconds(runs, rounds=15)
    return seconds["eager"] / seconds["pyhook"], is_right


def main(arguments: list[str]) -> None:
    names = arguments or list(ARCHITECTURES)
    if unknown := set(names) - set(ARCHITECTURES):
        sys.exit(f"unknown names {sorted(unknown)}; choose from {list(ARCHITECTURES)}")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    report = Report(f"{len(names)} architectures, transformers {transformers.__version__}")
    whole, peer_whole, right, speed_ups = 0, 0, 0, {}
    for name in names:
        model = build(name)
        batches = [ARCHITECTURES[name].inputs() for _ in range(BATCHES)]
        own = under_pyhook(model, batches)
        speed_ups[name], is_right = speed_up(model, batches)
        is_right &= own.is_right
        peer = under_dynamo(model, batches)
        detail = f"pyhook {own}" + " and WRONG" * (not is_right) + f"; Dynamo {peer}"
        case = f"{name}: times faster than eager"
        report.row(case, speed_ups[name], at_least=0.95, detail=detail)
        whole, peer_whole = whole + own.is_whole, peer_whole + peer.is_whole
        right += is_right
    report.row("captured whole", whole, at_least=peer_whole + 1, detail=f"Dynamo {peer_whole}")
    report.row("with eager mode's results", right, at_least=len(names))
    report.headline("times faster than eager", speed_ups)
    report.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
