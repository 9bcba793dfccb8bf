"""Text generation with transformers' `generate`, beside eager mode and torch.compile.

Name models to run only those. torch.compile is given `forward`, as transformers documents: with the
default cache, and for pretrained models also with a static one. The faster of the two is shown.
Its compiles take most of the time, and `--no-peer` leaves it out.
"""

import copy
import statistics
import sys
from collections.abc import Callable
from typing import Any

import torch
import transformers
from timing import Report, best_seconds, count_hits

import pyhook

TOKENS = 32
PROMPT = "The history of the printing press begins in the fifteenth century, when"
SIZES = {
    "vocab_size": 512,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
GATED = {**SIZES, "intermediate_size": 128, "num_key_value_heads": 2}
FAMILIES = {
    "GPT-2": transformers.GPT2Config(**SIZES),
    "Llama": transformers.LlamaConfig(**GATED),
    "Mistral": transformers.MistralConfig(**GATED),
    "GPT-NeoX": transformers.GPTNeoXConfig(**SIZES, intermediate_size=128),
    "OPT": transformers.OPTConfig(**SIZES, ffn_dim=128, word_embed_proj_dim=64),
}
PRETRAINED = {
    "distilgpt2": ("distilbert/distilgpt2", transformers.AutoModelForCausalLM),
    "t5-small": ("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM),
    "SmolLM2-135M": ("HuggingFaceTB/SmolLM2-135M-Instruct", transformers.AutoModelForCausalLM),
    "whisper-tiny": ("openai/whisper-tiny", transformers.AutoModelForSpeechSeq2Seq),
}
WAYS = {"greedy": {}, "sampling": {"do_sample": True}, "beam search": {"num_beams": 3}}


def small(name: str) -> Any:
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(FAMILIES[name]).eval()


def random_prompt(length: int) -> dict[str, Any]:
    tokens = torch.randint(3, 512, (1, length), generator=torch.Generator().manual_seed(length))
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def pretrained(name: str) -> tuple[Any, dict[str, Any]]:
    path, loader = PRETRAINED[name]
    model = loader.from_pretrained(path, dtype=torch.float32)
    if loader is transformers.AutoModelForSpeechSeq2Seq:
        tone = torch.sin(torch.arange(48_000) / 9).numpy()
        extractor = transformers.AutoFeatureExtractor.from_pretrained(path)
        return model, {
            **extractor(tone, sampling_rate=16_000, return_tensors="pt"),
            "language": "en",
        }
    return model, dict(
        transformers.AutoTokenizer.from_pretrained(path)(PROMPT, return_tensors="pt")
    )


def generation(model: Any, inputs: dict[str, Any], **options: Any) -> Callable[[], torch.Tensor]:
    def run() -> torch.Tensor:
        torch.manual_seed(0)
        return model.generate(**inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS, **options)

    return run


def under_torch_compile(model: Any) -> Any:
    torch.compiler.reset()
    peer = copy.copy(model)
    peer.forward = torch.compile(peer.forward)
    return peer


def reading_weights(model: Any) -> Callable[[], object]:
    """Reads, once for each token, every matrix that a decoding step multiplies by."""
    decoder = model.get_decoder() if model.config.is_encoder_decoder else model
    layers = (torch.nn.Linear, transformers.pytorch_utils.Conv1D)
    used = [
        module
        for name, module in decoder.named_modules()
        if isinstance(module, layers)
        # Keys and values of the encoder's output are computed only for the first token.
        and not any(f"{a}.{b}" in name for a in ("encoder_attn", "EncDecAttention") for b in "kv")
    ]
    weights = {module.weight for module in (*used, model.get_output_embeddings())}
    return lambda: [weight.sum() for _ in range(TOKENS) for weight in weights]


def measure(report: Report, name: str, *, with_peer: bool) -> float:
    """Gives the speed-up over eager mode."""
    is_small = name in FAMILIES
    model, inputs = (small(name), random_prompt(8)) if is_small else pretrained(name)
    fast, peer = pyhook.accelerate(model), under_torch_compile(model)
    runs = {"eager": generation(model, inputs), "pyhook": generation(fast, inputs)}
    if with_peer:
        runs["torch.compile"] = generation(peer, inputs)
    if with_peer and not is_small:
        runs["static"] = generation(peer, inputs, cache_implementation="static")
    expected = runs["eager"]()
    for run in list(runs.values())[1:] * 3:
        assert torch.equal(run(), expected)
    if not is_small:
        runs["weights"] = reading_weights(model)
    hits = count_hits(fast)
    times = best_seconds(runs, rounds=30 if is_small else 4)
    if "static" in times:
        times["torch.compile"] = min(times["torch.compile"], times.pop("static"))
    detail = ", ".join(f"{label} {seconds * 1e3:.1f} ms" for label, seconds in times.items())
    speed_up = times["eager"] / times["pyhook"]
    least = 2 if is_small else 1
    report.row(
        f"{name}: times faster than eager", speed_up, at_least=least, hits=hits(), detail=detail
    )
    if with_peer:
        over_peer = times["torch.compile"] / times["pyhook"]
        report.row(f"{name}: times faster than torch.compile", over_peer, at_least=1)
    return speed_up


def count_compiles(report: Report) -> None:
    for way, options in WAYS.items():
        model = small("Llama")
        fast = pyhook.accelerate(model)
        for length in range(3, 23):
            runs = (generation(each, random_prompt(length), **options) for each in (fast, model))
            assert torch.equal(*(run() for run in runs))
        hits, _, compiles, *_ = pyhook.stats(fast)
        case = f"compiles for 20 lengths of prompt, {way}"
        report.row(case, compiles, at_most=6, hits=hits / (20 * TOKENS))


def main(arguments: list[str]) -> None:
    names, with_peer = (
        [each for each in arguments if each != "--no-peer"],
        "--no-peer" not in arguments,
    )
    known = [*FAMILIES, "compiles", *PRETRAINED]
    if unknown := set(names) - set(known):
        sys.exit(f"unknown names {sorted(unknown)}; choose from {known}")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    report = Report(f"Generating {TOKENS} tokens, transformers {transformers.__version__}")
    for group, label, target in ((FAMILIES, "two-layer", 2.5), (PRETRAINED, "pretrained", 1.5)):
        chosen = [name for name in group if name in (names or known)]
        if speed_ups := [measure(report, name, with_peer=with_peer) for name in chosen]:
            case = f"{label}, times faster than eager: geometric mean of {len(speed_ups)}"
            report.row(case, statistics.geometric_mean(speed_ups), at_least=target)
    if "compiles" in (names or known):
        count_compiles(report)
    report.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
