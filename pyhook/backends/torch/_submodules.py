"""Where a call cannot be one graph, the modules that it calls are accelerated on their own."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from torch.nn import Module

from pyhook._site import all_sites
from pyhook.backends._tracing.places import Places
from pyhook.guards import IdMatchGuard

if TYPE_CHECKING:
    from pyhook import Frame
    from pyhook._inference import Outside


def _worth_compiling(module: Module) -> Iterator[Module]:
    """`module`; its members if it is only a container; nothing if it is one of torch's layers."""
    if type(module).forward is Module.forward:
        for child in module.children():
            yield from _worth_compiling(child)
    elif module._modules or not type(module).__module__.startswith("torch.nn."):
        yield module


def _called_modules(frame: Frame, tensors: Iterable[Outside], places: Places) -> list[Module]:
    """The outermost modules that the call reached, other than the one whose call it is."""
    reached = {id(value): value for value in frame._arguments if isinstance(value, Module)}
    for found in tensors:
        on_the_way = (places.read(found.path[:end]) for end in range(1, len(found.path)))
        if (module := next((v for v in on_the_way if isinstance(v, Module)), None)) is not None:
            reached[id(module)] = module
    modules = list(reached.values())
    if frame._arguments and frame.f_code.co_varnames[0] == "self":
        own = frame._arguments[0]
        if isinstance(own, Module):
            return [*own.children(), *(module for module in modules if module is not own)]
    return modules


def _guarded_ids() -> set[int]:
    """The ids of the objects that compiled entries in use are guarded on."""
    return {
        id(guard._expected())
        for site in all_sites()
        for held in list(site.held.values())
        if held.is_compiled and held.state.mode != "interpret"
        for guard, _, _ in held.checks
        if isinstance(guard, IdMatchGuard)
    }


def accelerate_submodules(
    frame: Frame, tensors: Iterable[Outside], places: Places, make_compiler: Callable[[], Any]
) -> None:
    """Leaves out a module within another entry's graph, since changing it would end that entry."""
    guarded = _guarded_ids()
    for reached in _called_modules(frame, tensors, places):
        for module in _worth_compiling(reached):
            # torch's own place for a compiled call: copies and pickles of the module leave it out.
            if module._compiled_call_impl is None and id(module) not in guarded:
                cls = type(module)
                dispatcher = frame._site.child(cls._call_impl, make_compiler(), name=cls.__name__)
                module._compiled_call_impl = types.MethodType(dispatcher, module)
