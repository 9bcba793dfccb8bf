"""The states of torch's default random generators, so that a call's draws can be repeated."""

import contextlib
from collections.abc import Iterator

import torch

States = dict[torch.Generator, torch.Tensor]


def generator_states() -> States:
    """An accelerator has no generators until it is first used."""
    generators = [torch.default_generator]
    generators += [*torch.cuda.default_generators, *torch.xpu.default_generators]
    generators += filter(None, [torch.mps._default_mps_generator])
    return {generator: generator.get_state() for generator in generators}


def set_states(states: States) -> None:
    for generator, state in states.items():
        generator.set_state(state)


@contextlib.contextmanager
def drawing_from(states: States) -> Iterator[None]:
    """Afterwards, these generators are as they were before."""
    before = {generator: generator.get_state() for generator in states}
    try:
        set_states(states)
        yield
    finally:
        set_states(before)
