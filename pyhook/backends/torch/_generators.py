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


@contextlib.contextmanager
def drawing_from(states: States) -> Iterator[None]:
    """Afterwards, these generators are as they were before."""
    with contextlib.ExitStack() as undo:
        for generator, state in states.items():
            undo.callback(generator.set_state, generator.get_state())
            generator.set_state(state)
        yield
