"""Checks of the constructors' arguments, and the limits on what they build."""

from typing import Any, TypeVar

T = TypeVar("T")

MAX_NESTING = 200  # of expressions, groups and nodes
MAX_EXPRESSION_SIZE = 100_000
MAX_CHAIN_LENGTH = 1_000_000  # checks, in a chain or a group


class Argument:
    """One parameter of a constructor, as an error names it."""

    def __init__(self, owner: object, position: int, name: str) -> None:
        self._owner, self._position, self._name = owner, position, name

    def __str__(self) -> str:
        owner = self._owner if isinstance(self._owner, str) else type(self._owner).__name__
        return f"{owner}(): argument {self._position} ({self._name})"

    def wrong(self, wanted: str, given: object) -> TypeError:
        return TypeError(f"{self} must be {wanted}, not {type(given).__name__}")

    def invalid(self, wanted: str, given: object) -> ValueError:
        return ValueError(f"{self} must be {wanted}, not {given!r}")

    def list_of(self, values: Any, cls: type[T], wanted: str) -> list[T]:
        if not isinstance(values, list | tuple):
            raise self.wrong(f"a list of {wanted}", values)
        for index, value in enumerate(values):
            if not isinstance(value, cls):
                raise self.wrong(f"a list of {wanted}; item {index} must be one", value)
        return list(values)

    def text(self, value: object) -> str:
        if not isinstance(value, str):
            raise self.wrong("a str", value)
        return str.__str__(value)

    def count(self, value: Any, smallest: int = 0) -> int:
        if isinstance(value, bool) or not hasattr(type(value), "__index__"):
            raise self.wrong("an int", value)
        number: int = value.__index__()
        if not smallest <= number < 2**63:
            raise self.invalid(f"from {smallest} to 2**63 - 1", number)
        return number


def within_limit(owner: object, what: str, amount: int, limit: int) -> int:
    if amount > limit:
        name = owner if isinstance(owner, str) else type(owner).__name__
        raise ValueError(f"{name}: {what} is {amount:,}, past the limit of {limit:,}")
    return amount
