"""What guards and messages need to know of a tensor library, without importing it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Library(NamedTuple):
    name: str  # of its package, of its folder in `pyhook._libraries`, and of its back end
    distribution: str  # as pip knows it
    value_classes: tuple[str, ...] = ()  # by which `backend="auto"` picks its back end
    dtype_classes: tuple[str, ...] = ()  # their names, unless it uses only NumPy's dtypes
    dtype_prefixes: tuple[str, ...] = ()  # which messages leave out
    canonical_dtype: Callable[[Any], object] | None = None  # if a dtype has several spellings
    printable_classes: tuple[str, ...] = ()  # whose `str` runs none of the program's code
    member_dicts: tuple[str, ...] = ()  # in which a model keeps what it shows as attributes
    submodule_dict: str = ""  # the one of those with the submodules that a method may reach
    # How a program reads each flag of a view. A leading "not " means that it reads the opposite.
    flag_attributes: Mapping[str, str] = {}


# `pyhook._libraries` fills this when it is imported, because guards may not import that package.
REGISTERED: dict[str, Library] = {}
