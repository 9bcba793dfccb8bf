"""A model's other methods reach compiled code, and decoding hits at any length."""

import copy
import logging
import pickle

import pytest
import torch
import transformers
from torch_checks import accelerated, assert_same, hit, sample, warm
from uncompiled import without_inductor  # noqa: F401

import pyhook

pytestmark = pytest.mark.usefixtures("without_inductor")


class Encoder(torch.nn.Module):
    scale = 2

    def forward(self, x):
        return x * self.scale

    def encode(self, x):
        return self(x), self.forward(x), type(self)

    def copies(self):
        return [copy.copy(self), copy.deepcopy(self), pickle.loads(pickle.dumps(self))]

    def fail(self):
        raise KeyError


def test_a_method_hits_and_leaves_the_model_as_it_was():
    model = Encoder()
    fast, names = accelerated(model), list(vars(model))
    fast.encode(sample())
    assert pyhook.stats(fast)[:3] == (1, 1, 1)
    assert fast.encode(sample())[2] is Encoder
    assert_same(hit(fast, sample(), through=lambda fast: fast.forward), sample() * 2)
    with pytest.raises(KeyError):
        fast.fail()
    assert list(vars(model)) == names
    before = pyhook.stats(fast)
    model.encode(sample())
    assert pyhook.stats(fast) == before
    model.scale = 3
    assert_same(fast.encode(sample())[0], sample() * 3)
    pyhook.reset(fast)
    assert not any(pyhook.stats(fast))


def test_an_accelerated_caller_compiles_the_whole_method():
    inner = accelerated(Encoder())
    fast = accelerated(lambda x: inner.encode(x)[0] + inner.forward(x))
    fast(sample())
    assert_same(hit(fast, sample()), sample() * 4)


def test_a_copy_that_a_method_makes_calls_its_own_forward():
    for clone in accelerated(Encoder()).copies():
        clone.scale = 3
        assert_same(clone(sample()), sample() * 3)


def test_a_models_own_forward_is_kept():
    model = Encoder()
    fast = accelerated(model)
    model.forward = torch.neg
    assert_same(fast.encode(sample())[0], -sample())
    assert model.forward is torch.neg


class Translator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = torch.nn.ModuleDict({"encoder": torch.nn.Sequential(Encoder())})
        self.last = torch.nn.ReLU()

    def forward(self, x):
        return self.parts.encoder(x) + 1

    def embed(self, x):
        return self.last(self.parts.encoder(x))

    def translate(self, x):
        return self(self.parts.encoder(x))

    def through(self, function, x):
        return function(self.parts.encoder, x)

    def with_copy(self):
        return copy.deepcopy(self)


def assert_hits(fast, method, calls):
    before = pyhook.stats(fast)
    assert_same(getattr(fast, method)(sample()), getattr(fast.__wrapped__, method)(sample()))
    assert pyhook.stats(fast)[:2] == (before.hits + calls, before.misses)


def test_a_submodule_that_a_method_calls_hits():
    model = Translator()
    fast, names = accelerated(model), [list(vars(each)) for each in model.modules()]
    for method, calls in (("embed", 1), ("translate", 2)):
        getattr(fast, method)(sample())
        assert_hits(fast, method, calls)
    assert pyhook.stats(fast).compiles == 2
    with pytest.raises(TypeError):
        fast.through(None, sample())
    clone = fast.with_copy()
    for each in (model, clone):
        assert [list(vars(module)) for module in each.modules()] == names


@pytest.mark.parametrize(
    "change",
    [
        lambda parts: setattr(parts.encoder[0], "scale", 3),
        lambda parts: parts.update({"encoder": torch.nn.Sequential(torch.nn.Tanh())}),
        lambda parts: parts.encoder[0].register_forward_hook(lambda _m, _x, y: -y),
    ],
    ids=["an attribute", "replaced", "a hook"],
)
def test_a_submodule_that_a_method_calls_is_guarded(change):
    model = Translator()
    fast = accelerated(model)
    fast.translate(sample())
    assert_hits(fast, "translate", 2)
    change(model.parts)
    assert_same(fast.translate(sample()), model.translate(sample()))
    assert pyhook.stats(fast).misses == 4
    assert_hits(fast, "translate", 2)


def test_a_method_may_hand_a_submodule_to_an_accelerated_function():
    fast, function = accelerated(Translator()), accelerated(lambda module, x: module(x))
    for _ in range(3):
        assert_same(fast.through(function, sample()), sample() * 2)
    assert pyhook.stats(function).hits > 0


SIZES = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
T5 = transformers.T5Config(
    vocab_size=64, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
)
LLAMA = {**SIZES, "intermediate_size": 16, "num_key_value_heads": 1}


@pytest.mark.parametrize(
    ("config", "way"),
    [
        (T5, {"num_beams": 2}),
        (transformers.MistralConfig(**LLAMA, sliding_window=8), {"do_sample": True}),
    ],
    ids=["beam search with an encoder", "sampling through a window"],
)
def test_generate(config, way):
    torch.manual_seed(0)
    kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config).eval()
    model.generation_config.update(eos_token_id=None, pad_token_id=0, max_new_tokens=8)
    fast = accelerated(model)

    def tokens(generator, length):
        torch.manual_seed(length)
        prompt = torch.randint(1, 64, (1, length))
        return generator.generate(prompt, attention_mask=torch.ones_like(prompt), **way)

    for length in (3, 4, 5):
        before = pyhook.stats(fast)
        assert torch.equal(tokens(fast, length), tokens(model, length))
    calls = 8 + config.is_encoder_decoder
    assert pyhook.stats(fast).hits == before.hits + calls, pyhook.explain(fast)
    assert pyhook.stats(fast).compiles <= 6


def test_float32_experts(caplog):
    config = transformers.MixtralConfig(**LLAMA, num_local_experts=4)
    model, tokens = transformers.MixtralForCausalLM(config).eval(), torch.tensor([[3, 4, 5]])
    with torch.no_grad():
        assert_same(warm(accelerated(model), tokens + 1).logits, model(tokens + 1).logits)
    logging.getLogger("torch._subclasses.fake_tensor").addHandler(caplog.handler)
    try:
        with pytest.raises(pyhook.CompileError):  # That product has no gradient in a trace.
            accelerated(model)(tokens)
    finally:
        logging.getLogger("torch._subclasses.fake_tensor").removeHandler(caplog.handler)
    assert "Traceback" not in caplog.text
