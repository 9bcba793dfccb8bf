"""The usual ways in which C code looks into a value."""

from __future__ import annotations

import re

from . import protocols as p
from .rules import Reading

NOTHING = Reading(p.NONE, deep=False)
TRUTH = Reading(p.TRUTH, deep=False)
INDEX = Reading(p.INDEX)
NUMBER = Reading(p.NUMBER)
ITEMS = Reading(p.ITERATION | p.INDEX, deep=False)
DELEGATE = Reading(p.ITERATION | p.DELEGATION, deep=False)
MAPPING = Reading(p.MAPPING, deep=False)
HASH = Reading(p.HASH)
HASHED_ITEMS = Reading(p.HASH | p.MAPPING)
SEARCH = Reading(p.MEMBERSHIP | p.INDEX)
CONTENTS = Reading(p.NONE, attributes=True)
COMPARISON = Reading(p.ORDER | p.INDEX)
TEXT = Reading(p.TEXT | p.NUMBER | p.ITERATION)
CALLBACKS = Reading(p.ITERATION | p.TRUTH | p.INDEX | p.CALL)
SORTING = Reading(p.ORDER | p.ITERATION | p.INDEX | p.CALL)
ARITHMETIC = Reading(p.ARITHMETIC | p.ITERATION)
# NumPy looks for these on the instance too.
ARRAYS = Reading(
    p.ARITHMETIC | p.ITERATION | p.ARRAY | p.CALL,
    names=frozenset({"__array__", "__array_interface__", "__array_struct__", "dtype"}),
)
# A format string may also name any attribute.
TEMPLATE = Reading(TEXT.protocols | p.SUBSCRIPT)
INSTANCE_CHECK = Reading(p.INSTANCE_CHECK)
REDUCTION = Reading(p.REDUCTION | p.ITERATION, attributes=True)
CALLABLE = Reading(p.CALL)


def of_template(template: str) -> Reading:
    fields = "".join(re.findall(r"\{[^{}]*", template))
    return Reading(TEMPLATE.protocols, names=frozenset(re.findall(r"\.([^\W\d]\w*)", fields)))
