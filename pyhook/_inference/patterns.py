"""The usual ways in which C code looks into a value."""

import re
from typing import NamedTuple

from pyhook._inference import protocols as p


class AccessPattern(NamedTuple):
    """How C code, or trusted Python code, may look into a value and all that it contains."""

    protocols: p.Protocols
    attributes: bool = False  # It may also read any attribute of an instance.
    deep: bool = True  # False if it only takes a container's items out
    names: frozenset[str] = frozenset()  # attributes that it reads


EVERYTHING = AccessPattern(p.ANY, attributes=True)
NOTHING = AccessPattern(p.NONE, deep=False)
TRUTH = AccessPattern(p.TRUTH, deep=False)
INDEX = AccessPattern(p.INDEX)
NUMBER = AccessPattern(p.NUMBER)
ITEMS = AccessPattern(p.ITERATION | p.INDEX, deep=False)
DELEGATE = AccessPattern(p.ITERATION | p.DELEGATION, deep=False)
MAPPING = AccessPattern(p.MAPPING, deep=False)
HASH = AccessPattern(p.HASH)
HASHED_ITEMS = AccessPattern(p.HASH | p.MAPPING)
SEARCH = AccessPattern(p.MEMBERSHIP | p.INDEX)
CONTENTS = AccessPattern(p.NONE, attributes=True)
COMPARISON = AccessPattern(p.ORDER | p.INDEX)
TEXT = AccessPattern(p.TEXT | p.NUMBER | p.ITERATION)
CALLBACKS = AccessPattern(p.ITERATION | p.TRUTH | p.INDEX | p.CALL)
SORTING = AccessPattern(p.ORDER | p.ITERATION | p.INDEX | p.CALL)
ARITHMETIC = AccessPattern(p.ARITHMETIC | p.ITERATION)
# NumPy looks for these on the instance too.
ARRAYS = AccessPattern(
    p.ARITHMETIC | p.ITERATION | p.ARRAY | p.CALL,
    names=frozenset({"__array__", "__array_interface__", "__array_struct__", "dtype"}),
)
# A format string may also name any attribute.
TEMPLATE = AccessPattern(TEXT.protocols | p.SUBSCRIPT)
INSTANCE_CHECK = AccessPattern(p.INSTANCE_CHECK)
REDUCTION = AccessPattern(p.REDUCTION | p.ITERATION, attributes=True)
CALLABLE = AccessPattern(p.CALL)


def of_template(template: str) -> AccessPattern:
    fields = "".join(re.findall(r"\{[^{}]*", template))
    return AccessPattern(TEMPLATE.protocols, names=frozenset(re.findall(r"\.([^\W\d]\w*)", fields)))
