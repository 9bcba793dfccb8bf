"""Forty well-known architectures of transformers, with tiny sizes and random weights.

The list was chosen before anything was measured. Only sizes differ from the default settings.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers

Inputs = dict[str, torch.Tensor]


def text() -> Inputs:
    """Two sentences, of which the second is padded."""
    mask = torch.ones(2, 16, dtype=torch.int64)
    mask[1, -int(torch.randint(1, 5, ())) :] = 0
    return {"input_ids": torch.randint(3, 128, (2, 16)) * mask, "attention_mask": mask}


def text_pair() -> Inputs:
    return text() | {"decoder_input_ids": torch.randint(3, 128, (2, 8))}


def image() -> Inputs:
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def sound() -> Inputs:
    return {"input_values": torch.randn(2, 400)}


def spectrogram() -> Inputs:
    tokens = torch.randint(3, 128, (2, 8))
    return {"input_features": torch.randn(2, 80, 32), "decoder_input_ids": tokens}


class Architecture(NamedTuple):
    head: str  # the end of the name of its Auto class
    inputs: Callable[[], Inputs]
    sizes: dict[str, Any]


WIDTHS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LAYERS = {**WIDTHS, "intermediate_size": 64}
TOKENS = {"vocab_size": 128, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = {**LAYERS, "num_key_value_heads": 2}
PATCHES = {**LAYERS, "image_size": 32, "patch_size": 8}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_decoder_layers": 2}
BART = {"d_model": 32, "decoder_start_token_id": 1} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 4, "ffn_dim": 64}.items()
}


def encoder(**sizes: Any) -> Architecture:
    return Architecture("", text, TOKENS | sizes)


def decoder(**sizes: Any) -> Architecture:
    return Architecture("ForCausalLM", text, TOKENS | sizes)


def translator(**sizes: Any) -> Architecture:
    return Architecture("ForSeq2SeqLM", text_pair, TOKENS | sizes)


def vision(**sizes: Any) -> Architecture:
    return Architecture("", image, sizes)


ARCHITECTURES = {
    "bert": encoder(**LAYERS),
    "roberta": encoder(**LAYERS),
    "distilbert": encoder(**WIDTHS, hidden_dim=64),
    "albert": encoder(**LAYERS, embedding_size=16),
    "electra": encoder(**LAYERS, embedding_size=16),
    "deberta-v2": encoder(**LAYERS),
    "mpnet": encoder(**LAYERS),
    "modernbert": encoder(**LAYERS, cls_token_id=1, sep_token_id=2),
    "longformer": encoder(**LAYERS, attention_window=8),
    "xlnet": encoder(d_model=32, n_layer=2, n_head=4, d_head=8, d_inner=64),
    "gpt2": decoder(**WIDTHS),
    "gpt_neox": decoder(**LAYERS),
    "gptj": decoder(**WIDTHS, rotary_dim=4),
    "opt": decoder(**WIDTHS, ffn_dim=64, word_embed_proj_dim=32),
    "bloom": decoder(**WIDTHS),
    "falcon": decoder(**WIDTHS),
    "llama": decoder(**GROUPED),
    "mistral": decoder(**GROUPED),
    "qwen3": decoder(**GROUPED, head_dim=8),
    "gemma2": decoder(**GROUPED, head_dim=8),
    "phi3": decoder(**GROUPED),
    "mixtral": decoder(**GROUPED, num_local_experts=4),
    "qwen2_moe": decoder(
        **GROUPED, num_experts=8, moe_intermediate_size=32, shared_expert_intermediate_size=32
    ),
    "mamba": decoder(hidden_size=32, num_hidden_layers=2, state_size=4),
    "t5": translator(**T5, num_heads=4),
    "bart": translator(**BART),
    "marian": translator(**BART, decoder_vocab_size=128),
    "pegasus": translator(**BART),
    "switch_transformers": translator(
        **T5, num_heads=4, num_experts=4, num_sparse_encoder_layers=1, num_sparse_decoder_layers=1
    ),
    "vit": vision(**PATCHES),
    "dinov2": vision(**WIDTHS, image_size=32, patch_size=8),
    "swin": vision(image_size=32, embed_dim=16, depths=[2, 2], num_heads=[2, 4], window_size=4),
    "convnext": vision(num_stages=2, hidden_sizes=[16, 32], depths=[1, 1]),
    "resnet": vision(embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1]),
    "mobilenet_v2": vision(image_size=32, depth_multiplier=0.25),
    "segformer": vision(hidden_sizes=[8, 16, 20, 32], depths=[1, 1, 1, 1]),
    "clip": Architecture(
        "", lambda: text() | image(), {"text_config": TOKENS | LAYERS, "vision_config": PATCHES}
    ),
    "vilt": Architecture("", lambda: text() | image(), TOKENS | PATCHES),
    "wav2vec2": Architecture(
        "", sound, {**LAYERS, "conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3]}
    ),
    "whisper": Architecture(
        "ForSpeechSeq2Seq", spectrogram, {**TOKENS, **BART, "max_source_positions": 16}
    ),
}


def build(name: str) -> Any:
    head, _, sizes = ARCHITECTURES[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **sizes)
    return getattr(transformers, f"AutoModel{head}").from_config(config).eval()
