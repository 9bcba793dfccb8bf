"""Where a call cannot be one graph, the modules that it calls are accelerated on their own."""

import types
import weakref
from collections.abc import Callable, Iterator

from torch.nn import Module

from pyhook.backends._tracing.driver import Miss
from pyhook.compiler import Backend

# The ids of the modules in each graph, for as long as an entry holds its target.
_in_graphs: weakref.WeakKeyDictionary[object, set[int]] = weakref.WeakKeyDictionary()


def _worth_compiling(module: Module) -> Iterator[Module]:
    """`module`; its members if it is only a container; nothing if it is one of torch's layers."""
    if type(module).forward is Module.forward:
        for child in module.children():
            yield from _worth_compiling(child)
    elif module._modules or not type(module).__module__.startswith("torch.nn."):
        yield module


def _reached_modules(miss: Miss) -> list[Module]:
    """The outermost modules that the call reached."""
    reached = {id(value): value for value in miss.frame.arguments if isinstance(value, Module)}
    for place in miss.recorder.tensors:
        on_the_way = (miss.paths.read(place.path[:end]) for end in range(1, len(place.path)))
        if (module := next((v for v in on_the_way if isinstance(v, Module)), None)) is not None:
            reached[id(module)] = module
    return list(reached.values())


def note_graph(miss: Miss, target: object) -> None:
    modules = [module for module in _reached_modules(miss) if "_modules" in vars(module)]
    parts = (part for module in modules for part in module.modules())
    _in_graphs[target] = {id(part) for part in parts if miss.recorder.places(part)}


def accelerate_submodules(miss: Miss, make_backend: Callable[[], Backend]) -> None:
    """Leaves out a module within another entry's graph, since changing it would end that entry."""
    frame, called = miss.frame, _reached_modules(miss)
    if called and frame.f_code.co_varnames[:1] == ("self",) and called[0] is frame.arguments[0]:
        called[:1] = called[0].children()
    in_graphs = set().union(*list(_in_graphs.values()))
    for module in (each for reached in called for each in _worth_compiling(reached)):
        # This is torch's own place for a compiled call, which copies and pickles leave out.
        if module._compiled_call_impl is None and id(module) not in in_graphs:
            cls = type(module)
            dispatcher = miss.cache.accelerate(cls._call_impl, make_backend(), name=cls.__name__)
            module._compiled_call_impl = types.MethodType(dispatcher, module)
