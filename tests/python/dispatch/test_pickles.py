"""Pickles of decorated functions and models keep opening."""

import pickle
import pickletools
import textwrap

import pyhook

# pyhook 0.1.0 wrote these.
_RECIPE = (
    b"\x80\x04\x8c\x12pyhook._accelerate\x8c\x06Recipe\x93)\x81}(\x8c\x08_backend\x8c\x05numba"
    b"\x8c\x08_options\x8c\x0fpyhook._options\x8c\x07Options\x93(K\x03\x88\x89\x88\x88)t\x81ub"
)
_FUNCTION = _RECIPE + b"\x8c\x08textwrap\x8c\x06dedent\x93\x85R."
_STATS = b"\x80\x04\x8c\rpyhook._stats\x8c\x05Stats\x93(K\x05K\x04K\x03K\x02K\x01t\x81."


def test_an_old_pickle_of_a_decorated_function_opens_with_its_settings():
    fast = pickle.loads(_FUNCTION)
    assert fast.__wrapped__ is textwrap.dedent
    assert fast("  text") == "text"
    assert pyhook.stats(fast).misses == 1
    expected = pyhook.accelerate(textwrap.dedent, backend="numba", max_entries=3)
    assert pickle.dumps(fast, 2) == pickle.dumps(expected, 2)


def test_an_old_pickle_of_counters_opens():
    assert pickle.loads(_STATS).compiles == 3


def test_a_new_pickle_has_only_public_names():
    data = pickle.dumps(pyhook.accelerate(textwrap.dedent), 2)
    names = {name for op, name, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert names == {"functools partial", "pyhook accelerate", "textwrap dedent"}
