"""Pretrained models: eager mode's output, on hits, as one graph."""

import pytest
import torch
import transformers
from sklearn.datasets import load_sample_image
from torch_checks import accelerated, assert_same, hit, warm

import pyhook

pytestmark = pytest.mark.models
ROUNDING = {"rtol": 1e-3, "atol": 1e-3}


@torch.no_grad()
def test_minilm_embeds_sentences_of_varying_length():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    fast = accelerated(model)

    def batch(*sentences):
        return tokenizer(list(sentences), padding=True, return_tensors="pt")

    warm(fast, **batch("A cat sleeps.", "Where is the station?"))
    warm(fast, **batch("Rain.", "The markets fell for the third day running.", "Yes."))
    padded = batch("Two eggs.", "Whisk them with flour, milk and a pinch of salt.", "Fry.", "Eat.")
    for tokens in (padded, batch("No padding here.", "No padding there.")):
        assert_same(hit(fast, **tokens), model(**tokens), **ROUNDING)
    assert pyhook.stats(fast).compiles == 2


@torch.no_grad()
def test_distilgpt2_gives_a_fresh_cache_that_decoding_can_go_on_from():
    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    fast = accelerated(model)
    warm(fast, **tokenizer("The capital of France is", return_tensors="pt"))
    prompt = tokenizer("Once upon a time there", return_tensors="pt")
    for _ in range(2):
        actual, expected = hit(fast, **prompt), model(**prompt)
        assert_same(actual.logits, expected.logits, **ROUNDING)
        token = expected.logits[:, -1:].argmax(-1)
        following = [model(token, out.past_key_values).logits for out in (actual, expected)]
        assert_same(*following, **ROUNDING)
    assert pyhook.stats(fast).compiles == 1


@torch.no_grad()
def test_resnet_classifies_photographs():
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")

    def pixels(name):
        photo = torch.tensor(load_sample_image(name)).permute(2, 0, 1)[None] / 255
        return (torch.nn.functional.interpolate(photo, (224, 224), mode="area") - 0.45) / 0.225

    fast = accelerated(model)
    warm(fast, pixels("china.jpg"))
    assert_same(hit(fast, pixels("flower.jpg")), model(pixels("flower.jpg")), **ROUNDING)
    assert pyhook.stats(fast).compiles == 1
