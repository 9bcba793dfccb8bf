"""A `pipeline` or a `Trainer` that is given an accelerated model reaches compiled code."""

import copy

import pytest
import tokenizers
import torch
import transformers
from torch_checks import accelerated, assert_same
from uncompiled import without_inductor  # noqa: F401

import pyhook

pytestmark = pytest.mark.usefixtures("without_inductor")
WORDS = ["<pad>", "<unknown>", *"abcdef"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"vocab_size": len(WORDS), "intermediate_size": 16}


def tokenizer():
    words = tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unknown>")
    inner = tokenizers.Tokenizer(words)
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, pad_token="<pad>")


def classifier():
    config = transformers.BertConfig(**SIZES, problem_type="single_label_classification")
    return transformers.BertForSequenceClassification(config)


def test_pipeline():
    model = classifier().eval()
    fast, texts = accelerated(model), ["a b", "c d", "e f"]
    ours, theirs = (
        transformers.pipeline("text-classification", model=each, tokenizer=tokenizer())(texts)
        for each in (fast, model)
    )
    assert ours == [pytest.approx(each) for each in theirs]
    assert pyhook.stats(fast).hits == 2


def test_trainer(tmp_path):
    model = classifier()
    fast = accelerated(copy.deepcopy(model))
    data = [{"input_ids": torch.randint(1, 8, (6,)), "labels": i % 2} for i in range(20)]
    for each, folder in ((fast, "ours"), (model, "theirs")):
        arguments = transformers.TrainingArguments(
            tmp_path / folder, num_train_epochs=1, per_device_train_batch_size=4, use_cpu=True
        )
        transformers.Trainer(each, arguments, train_dataset=data).train()
    assert pyhook.stats(fast).hits == 4
    saved = type(model).from_pretrained(tmp_path / "ours" / "checkpoint-5")
    assert_same(saved.state_dict(), model.state_dict())
