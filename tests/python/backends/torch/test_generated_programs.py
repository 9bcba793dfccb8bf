"""Seeded programs of views, copies, writes in place and swaps, against eager mode.

PYHOOK_TEST_SEEDS=500 runs a longer search.
"""

import os
import random

import pytest
import torch
from torch_checks import accelerated, assert_same, hit

SEEDS = range(int(os.environ.get("PYHOOK_TEST_SEEDS", "24")) // 2)

VIEWS = [
    "{}", "{}", "{}", "{}[:]", "{}[1:]", "{}[:-1]", "{}[0]", "{}[-1]", "{}[..., 1]", "{}[..., 1:]",
    "{}[..., :-1]", "{}.t()", "{}.view(-1)", "{}.diagonal()", "{}.detach()", "{}.split(1)[1]",
]  # fmt: skip
COPIES = [
    "{0}.clone()", "{0}.clone()", "({0} * 1)", "(torch.zeros_like({0}) + {0})", "torch.cat([{0}])",
    "({0} * torch.ones_like({0}))", "{0}.flip(0)", "{0}.roll(1, 0)", "({0} * 2)", "({0} @ w)",
    "torch.select_scatter({0}, {0}[1], 0, 1)", "torch.slice_scatter({0}, {0}[1:], 0, 0, -1)",
]  # fmt: skip
MAYBE_COPIES = ["{}", "{}", "{}", "{}.contiguous()", "{}.reshape(-1)", "{}.float()"]
WRITES = [
    "{}.copy_({})", "{}.copy_({})", "{}[:] = {}", "{}.add_({})", "{}.sub_({}, alpha=2)",
    "{}[order] = {}", "{}.index_add_(0, order, {})", "torch.neg({1}.expand_as({0}), out={0})",
    "{}.fill_(3)", "{}.mul_(-2)", "{}.zero_()", "torch._foreach_add_([{}], [{}])",
]  # fmt: skip


def arguments(size, *, is_training, seed=0):
    """Small whole numbers, so that no order of summing rounds."""
    generator = torch.Generator().manual_seed(seed)
    a, b, c, w = torch.randint(-9, 10, (4, size, size), generator=generator).float()
    w = w.clone().requires_grad_(is_training)
    order = torch.randperm(size, generator=generator)
    return {"a": a.clone(), "b": b + w, "c": c.t() * w.t(), "w": w, "order": order}


def statement(rng, scope):
    names = [name for name in "abcxyz" if name in scope]

    def view():
        return rng.choice(VIEWS).format(rng.choice(names))

    def value():
        return rng.choice(rng.choice([COPIES, MAYBE_COPIES])).format(view())

    kind = rng.random()
    if kind < 0.35:
        return f"{rng.choice('xyz')} = {value()}"
    left, right = view(), value() if kind < 0.85 else view()
    if kind >= 0.85:
        return f"x = {left}.clone(); {left}.copy_({right}.clone()); {right}.copy_(x)"
    # Eager mode's result is undefined where the two sides overlap.
    if len({eval(side, scope).untyped_storage().data_ptr() for side in (left, right)}) == 1:
        right = rng.choice(COPIES).format(right)
    return rng.choice(WRITES).format(left, right)


def program(rng, sizes, is_training):
    def run(lines, size):
        scope = {"torch": torch, **arguments(size, is_training=is_training)}
        exec("\n".join(lines), scope)
        tensors = [scope[name] for name in "abcxyz" if name in scope]
        if scope["a"].requires_grad:
            raise RuntimeError("an argument that comes to need a gradient falls back")
        if is_training:
            torch.autograd.grad(sum(x.sum() for x in tensors), scope["w"], allow_unused=True)
        return scope

    lines, length = [], rng.randint(3, 8)
    while len(lines) < length:
        try:
            line = statement(rng, run(lines, sizes[0]))
            for size in sizes:
                run([*lines, line], size)
        except (RuntimeError, IndexError):  # not a valid program
            continue
        lines.append(line)
    names = [name for name in "abxyz" if name in run(lines, sizes[0])]
    results = [rng.choice(["{}", "{}", "{}.clone()", "{}[...]"]).format(name) for name in names]
    lines.append(f"return {', '.join(rng.sample(results, rng.randint(1, len(results))))},")
    return "def generated(a, b, c, w, order):\n" + "".join(f"    {line}\n" for line in lines)


def outcome(function, inputs):
    """Results, inputs and gradient; then all again after a write to each result, for aliases."""
    tensors = [*function(**inputs), inputs["a"], inputs["b"], inputs["c"]]
    seen = [[x.requires_grad for x in tensors], [x.detach().clone() for x in tensors]]
    if inputs["w"].requires_grad:
        total = sum(x.sum() * weight for weight, x in enumerate(tensors, 1))
        (gradient,) = torch.autograd.grad(total, inputs["w"], allow_unused=True)
        seen.append(torch.zeros_like(inputs["w"]) if gradient is None else gradient)
    for power, tensor in enumerate(tensors):
        tensor.detach().add_(2**power)
    return [*seen, [x.detach() for x in tensors]]


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_program(seed):
    rng, is_training = random.Random(seed), seed % 4 == 1
    sizes = [2, 3, 40] if seed % 4 == 3 else [rng.choice([3, 8, 20])]
    source, scope = program(rng, sizes, is_training), {"torch": torch}
    print(source)
    exec(source, scope)
    function, fast = scope["generated"], accelerated(scope["generated"])
    for size in sizes:
        # Compiled on zeros, which hide every fault from a check on the call's own inputs.
        blank = arguments(size, is_training=is_training)
        for name in "abcw":
            blank[name].detach().zero_()
        fast(**blank)
        actual, expected = (
            outcome(each, arguments(size, is_training=is_training, seed=seed))
            for each in (lambda **inputs: hit(fast, **inputs), function)
        )
        assert_same(actual, expected)
