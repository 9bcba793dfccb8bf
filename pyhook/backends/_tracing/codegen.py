"""Builds the straight-line Python function that a hit runs."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast


class FunctionWriter:
    """The body of one generated function, and the objects that it refers to.

    Users' values enter only through `constant`, so their text never becomes code.
    """

    def __init__(
        self, parameters: Iterable[str], names: Mapping[str, object] | None = None
    ) -> None:
        self.parameters = list(parameters)
        self._lines: list[str] = []
        self._namespace: dict[str, object] = dict(names or {})
        self._constant_names: dict[int, str] = {}
        self._variables = 0
        self._shared: dict[str, str] = {}

    def constant(self, value: object) -> str:
        """A name for `value`, which the function then keeps alive."""
        if id(value) not in self._constant_names:
            name = self._constant_names[id(value)] = f"c{len(self._constant_names)}"
            self._namespace[name] = value
        return self._constant_names[id(value)]

    def variable(self, expression: str) -> str:
        """Evaluate `expression` here, once, and name its value."""
        if expression.isidentifier():
            return expression
        name = f"v{self._variables}"
        self._variables += 1
        self.add(f"{name} = {expression}")
        return name

    def shared(self, expression: str) -> str:
        """The same, but an expression that was shared before is not evaluated again."""
        if expression not in self._shared:
            self._shared[expression] = self.variable(expression)
        return self._shared[expression]

    def add(self, *lines: str) -> None:
        self._lines.extend(lines)

    def function(self, name: str) -> Callable[..., Any]:
        body = "".join(f"    {line}\n" for line in self._lines)
        text = f"def generated({', '.join(self.parameters)}):\n{body}"
        namespace = {"__name__": __name__, "math": math, **self._namespace}
        exec(compile(text, "<pyhook generated>", "exec"), namespace)
        # Popped, so that no cycle delays freeing what the function refers to.
        function = cast("Callable[..., Any]", namespace.pop("generated"))
        function.__name__ = function.__qualname__ = name
        return function
