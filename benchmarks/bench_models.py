"""Pretrained models under the torch back end, beside eager mode and torch.compile's defaults.

Each first call runs in a process of its own with empty caches. Name models to run only those.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from sklearn.datasets import load_sample_image
from timing import Report, best_ns, count_hits

import pyhook

WARM_UP = 20  # calls; enough for the trial against eager mode to end
Inputs = list[dict[str, torch.Tensor]]

SENTENCES = [
    "A cat sleeps on the warm windowsill.",
    "Interest rates rose for the third time this year, and the markets fell.",
    "Where is the nearest train station?",
    "The recipe calls for two eggs, a cup of flour, some milk and a pinch of salt.",
]


def minilm() -> tuple[Any, Inputs]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = [dict(tokenizer(sentence, return_tensors="pt")) for sentence in SENTENCES]
    return transformers.AutoModel.from_pretrained(name), inputs


def distilgpt2() -> tuple[Any, Inputs]:
    name = "distilbert/distilgpt2"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(SENTENCES[1], return_tensors="pt")
    return transformers.AutoModelForCausalLM.from_pretrained(name), [dict(tokens)]


def resnet50() -> tuple[Any, Inputs]:
    photo = torch.tensor(load_sample_image("flower.jpg")).permute(2, 0, 1)[None] / 255
    pixels = torch.nn.functional.interpolate(photo, (224, 224), mode="area").contiguous()
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, [{"pixel_values": (pixels - 0.45) / 0.225}]


MODELS: dict[str, Callable[[], tuple[Any, Inputs]]] = {
    "all-MiniLM-L6-v2": minilm,
    "distilgpt2": distilgpt2,
    "resnet-50": resnet50,
}


def first_call(name: str, contender: str) -> None:
    """Prints the seconds until there is compiled code, which may take pyhook a second call."""
    model, inputs = MODELS[name]()
    start = time.perf_counter()
    if contender == "torch.compile":
        torch.compile(model)(**inputs[0])
    else:
        fast = pyhook.accelerate(model)
        for _ in range(4):
            fast(**inputs[0])
            if pyhook.stats(fast).compiles:
                break
        assert pyhook.stats(fast).compiles == 1
    print(time.perf_counter() - start)


def steady_state(name: str) -> None:
    """Prints the milliseconds of a call under pyhook, torch.compile and eager mode, and hits."""
    model, inputs = MODELS[name]()
    fast = pyhook.accelerate(model)
    contenders = {"fast": fast, "peer": torch.compile(model), "eager": model}

    def check() -> None:
        for given in inputs:
            expected = model(**given)[0]
            for label in ("fast", "peer"):
                actual = contenders[label](**given)[0]
                torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)

    for _ in range(WARM_UP):
        check()
    hits = count_hits(fast)
    statements = {label: f"for given in inputs: {label}(**given)" for label in contenders}
    times = best_ns(statements, {**contenders, "inputs": inputs}, seconds=15)
    check()
    print(*(ns / len(inputs) / 1e6 for ns in times.values()), hits())


def measure(report: Report, name: str, folder: str) -> tuple[float, float]:
    """Gives the speed-ups over torch.compile and over eager mode."""

    def run(inductor_cache: str, *arguments: str) -> list[float]:
        caches = {
            "PYHOOK_CACHE_DIR": f"{folder}/pyhook",
            "TORCHINDUCTOR_CACHE_DIR": f"{folder}/{inductor_cache}",
        }
        command = [sys.executable, __file__, *arguments]
        return list(map(float, subprocess.check_output(command, env=os.environ | caches).split()))

    (own_first,) = run("own", "--first-call", name, "pyhook")
    (peer_first,) = run("peer", "--first-call", name, "torch.compile")
    own, peer, eager, hits = run("peer", "--steady-state", name)
    detail = f"pyhook {own:.2f} ms, torch.compile {peer:.2f} ms, eager {eager:.2f} ms"
    report.row(
        f"{name}: steady state over torch.compile's",
        own / peer,
        at_most=1,
        hits=hits,
        detail=detail,
    )
    report.row(
        f"{name}: cold first call over torch.compile's",
        own_first / peer_first,
        at_most=1.5,
        detail=f"pyhook {own_first:.1f} s, torch.compile {peer_first:.1f} s",
    )
    return peer / own, eager / own


def main(arguments: list[str]) -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    match arguments:
        case ["--first-call", name, contender]:
            first_call(name, contender)
        case ["--steady-state", name]:
            steady_state(name)
        case names if unknown := set(names) - MODELS.keys():
            sys.exit(f"unknown models {sorted(unknown)}; choose from {list(MODELS)}")
        case names:
            report = Report(f"Pretrained models, torch {torch.__version__}, one thread")
            over_peer, over_eager = {}, {}
            for name in names or MODELS:
                with tempfile.TemporaryDirectory() as folder:
                    over_peer[name], over_eager[name] = measure(report, name, folder)
            report.headline("times faster than torch.compile", over_peer)
            report.headline("times faster than eager mode", over_eager)
            report.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
