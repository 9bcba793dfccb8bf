"""Has running loops taken over at a known moment, with no sampler and no background thread."""

import contextlib

from native_checks import QUICK

import pyhook
from pyhook import _core
from pyhook._dispatch.auto import sampling
from pyhook.backends.native.program import ProgramUnit


@contextlib.contextmanager
def without_sampler(**settings):
    """Gives the unit. `trap(code)` then does what a sample would."""
    pyhook.reset()
    with pyhook.enable():
        _core.pause_sampler()
        handler = sampling._code
        handler.unit = ProgramUnit(handler, QUICK._replace(**{"warm_up": 20, **settings}))
        _warm_up()
        yield handler.unit


def _warm_up():
    """The first trap only finds the back end."""
    trap(_warm_up.__code__)
    for _ in range(2):
        pass


trap = _core.trap_loops


def was_taken_over(unit, code):
    script = unit._known_script(code)
    return script is not None and any(script.runs())


def was_compiled(unit, code):
    return any(variant.place[0].code is code for variant in unit.variants)
