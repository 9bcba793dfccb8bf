"""Generates what a hit runs: fetch the inputs, call compiled code, and rebuild the result."""

import _thread
import abc
import re
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyhook import Fallback
from pyhook import guards as g
from pyhook.backends._tracing.codegen import FunctionWriter
from pyhook.backends._tracing.driver import Miss
from pyhook.backends._tracing.floats import TracedFloat
from pyhook.backends._tracing.inputs import TensorInput
from pyhook.backends._tracing.outputs import ResultWriter
from pyhook.backends._tracing.recorder import guard_on
from pyhook.backends._tracing.threads import is_alone
from pyhook.compiler import CallExpr, Place, Write


class BaseTargetWriter(abc.ABC):
    def __init__(self, miss: Miss, outputs: list[Any]) -> None:
        self._outputs = {id(value): f"output{index}" for index, value in enumerate(outputs)}
        self._recorder = miss.recorder
        self._paths = miss.paths
        self._variation = miss.variation
        self._body = miss.paths.new_function()
        self._result = ResultWriter(self._body, self._leaf)
        self.guard_nodes: list[g.GuardNode] = []  # for outside objects that the result refers to

    def _leaf(self, value: Any) -> str | None:
        """The expression for a part of the result that is not looked into."""
        if issubclass(type(value), TracedFloat):
            return str(value.name)
        return self._outputs.get(id(value)) or self._library_leaf(value)

    @abc.abstractmethod
    def _library_leaf(self, value: Any) -> str | None:
        """The same, for what is neither an output of the graph nor a traced float."""

    def _write_thread_check(self, numbers: Iterable[Place], writes: list[Write]) -> None:
        """Compiled code takes no lock, and lets other threads run between a read and its write."""
        counts = any(self._variation.is_counter(self._paths, place) for place in numbers)
        if writes and (counts or self._recorder.takes_lock):
            action = "updates a number" if counts else "writes under a lock"
            self._write_solitude_check(f"it {action} while another thread runs the program's code")

    def _write_solitude_check(self, reason: str) -> None:
        body = self._body
        body.add(f"if {body.constant(_thread._count)}() and not {body.constant(is_alone)}():")
        body.add(f"    raise {body.constant(Fallback)}({reason!r})")

    def _write_numbers(self, numbers: Mapping[str, Place], statements: Iterable[str]) -> None:
        body = self._body
        for name, place in numbers.items():
            body.add(f"{name} = {self._paths.expression(body, place.path)}")
        body.add(*statements)

    def _write_ending(self, result: object, writes: list[Write]) -> None:
        """Everything is fetched and built before the first store, which may change a path."""
        body, write = self._body, self._result.write
        returned, lines = write(result), []
        for each in writes:
            owner = body.variable(self._outside(each.owner) or body.constant(each.owner))
            arguments = f"{owner}, {body.constant(each.key)}, {write(each.value)}"
            lines.append(f"{body.constant(each.store)}({arguments})")
        body.add(*lines, f"return {returned}")

    def _fetch(self, tensor: TensorInput) -> str:
        if tensor.is_held:
            return f"{self._body.constant(weakref.ref(tensor.value))}()"
        return self._paths.expression(self._body, tensor.place.path)

    def _write_falling_back(self, *lines: str) -> None:
        """Until something has been changed, the interpreter can raise an error in its own words."""
        body, fallback = self._body, self._body.constant(Fallback)
        body.add("try:", *(f"    {line}" for line in lines))
        body.add(f"except {fallback}:", "    raise", "except Exception as error:")
        body.add(f"    raise {fallback}(f'compiled code raised {{error!r}}') from None")

    def _outside(self, value: object) -> str | None:
        """The expression for an object from outside the call. None for any other."""
        place = self._recorder.outside(value)
        if place is None:
            return None
        if self._paths.read(place.path) is value:
            return self._paths.expression(self._body, place.path)
        self.guard_nodes.append(guard_on(place, g.IdMatchGuard(value)))
        return self._body.constant(value)


def condition_guards(
    inputs: Mapping[str, Place],
    statements: Sequence[str],
    conditions: Sequence[str],
    names: Mapping[str, object] | None = None,
) -> list[g.GuardNode]:
    """One call that checks all that a trace assumed of its inputs, labelled in the user's terms."""
    if not conditions:
        return []
    body = FunctionWriter(inputs, names)
    body.add(*statements, f"return bool({' and '.join(f'({each})' for each in conditions)})")
    terms = {name: place.label for name, place in inputs.items()}

    def translated(text: str) -> str:
        return re.sub(r"\w+", lambda word: terms.get(word[0], word[0]), text)

    for name, _, expression in (statement.partition(" = ") for statement in statements):
        text = translated(expression)[:80]
        terms[name] = f"({text})" if " " in expression else text
    exprs = [place.expr for place in inputs.values()]
    label = f"({' and '.join(map(translated, conditions))})"
    call = CallExpr(body.function("conditions"), *exprs, label=label)
    return [g.GuardNode(g.ValueMatchGuard(True), [call])]
