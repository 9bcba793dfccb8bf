"""What translating a function yields: machine code, and the tables that it runs against."""

from __future__ import annotations

from typing import NamedTuple

from ._kinds import Kind, Path


class Location(NamedTuple):
    function: Path
    name: str  # of the code, which may be a comprehension inside the function
    line: int


class Read(NamedTuple):
    path: Path
    kind: Kind
    location: Location | None


class Site(NamedTuple):
    """An operation that compiled code may leave to the interpreter."""

    text: str  # Python, with the operands written as {0}, {1}, ...
    operands: tuple[Kind, ...]
    result: Kind
    location: Location
    reason: str = ""  # if set, the site is only there to give up, and this says why
    error: type[Exception] | None = None  # raised where it is too late to give up


class Blueprint(NamedTuple):
    reads: tuple[Read, ...]  # all that was read from outside, in order
    machine_code: bytes  # an object file
    inputs: tuple[tuple[Path, Kind], ...]
    result: Kind
    sites: tuple[Site, ...]
    allocated: tuple[Kind, ...]
    written: frozenset[Path]  # the inputs whose arrays it may store into
    recursive: bool
    may_give_up: bool
    irreversible_at: int  # a native::Exposure: what its irreversible effects, if any, may run
    does_numpy_floats: bool
    compares_floats: bool


ENTRY_SYMBOL = "pyhook_entry"
