"""Emits the statements of one function, block by block."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn

from numba.core import ir

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._blueprint import Location
from . import lists, operators, sites, sums, vectors, words
from .edges import Edges
from .emitter import Emitter, Unreachable
from .expressions import Expressions
from .folds import RUNNING
from .interruptions import limit_recursion
from .program import Instance, Program
from .variables import Variables, is_temporary
from .words import Value


class _PlacedRefusal(Refusal):
    """Its reason names the line already."""


def emit_function(program: Program, instance: Instance, function: Any) -> None:
    _Function(program, instance, function).emit()


class _Function:
    def __init__(self, program: Program, instance: Instance, function: Any) -> None:
        callee = instance.callee
        start = Location(callee.function, callee.code.co_name, callee.code.co_firstlineno)
        self._instance, self._callee = instance, callee
        self._e = e = Emitter(program, function, callee.stands_for or start)
        self._result, effects, e.depth, *parts = function.args[2:]
        e.prologue.store(effects, e.effects)
        packed = Value(
            k.Group("tuple", tuple(kind for _, kind in instance.parameters)), tuple(parts)
        )
        self._parameters = dict(zip(dict(instance.parameters), packed.items, strict=True))
        self._variables = Variables(e)
        self._expressions = Expressions(e, self._variables, callee, self._parameters)
        with self._placing_refusals():
            self._body = program.body(callee.code)
        pinned = {RUNNING} if callee.fold else set()
        self._edges = Edges(e, instance, self._body, self._variables, pinned)
        if not self._body.loops.by_header and instance not in program.recursive:
            function.attributes.add("inlinehint")

    @contextlib.contextmanager
    def _placing_refusals(self) -> Iterator[None]:
        try:
            yield
        except _PlacedRefusal:
            raise
        except Refusal as refusal:
            function, _, line = self._e.location
            position = self._e.program.scope.position(function, line)
            raise _PlacedRefusal(f"{refusal} ({position})") from refusal.__cause__

    def emit(self) -> None:
        e = self._e
        if self._instance in e.program.recursive:
            limit_recursion(e)
        if self._callee.fold:
            self._variables.enter_block({}, {RUNNING}, {})
            self._variables.assign(RUNNING, self._parameters[RUNNING])
        self._edges.jump(min(self._body.blocks))
        for label, deaths in self._edges.blocks():
            with self._placing_refusals(), contextlib.suppress(Unreachable):
                self._block(label, deaths)
        e.finish()

    def _block(self, label: int, deaths: list[set[str]]) -> None:
        e, variables = self._e, self._variables
        for index, statement in enumerate(self._body.blocks[label].body):
            line = e.location.line if self._callee.stands_for else statement.loc.line
            e.begin_statement((self._callee.code, label, index), line or e.location.line)
            if statement.is_terminator:
                self._terminator(statement)
            else:
                self._statement(statement, deaths[index])
                e.release_temporaries()
                variables.discard(deaths[index])

    def _statement(self, statement: Any, dying: set[str]) -> None:
        e, variables = self._e, self._variables
        if isinstance(statement, ir.Assign):
            self._assign(statement.target.name, statement.value, dying)
        elif isinstance(statement, ir.SetItem):
            variables.force_pending(spare=statement.value.name)
            owner, index = (variables.read(x.name) for x in (statement.target, statement.index))
            source = variables.peek(statement.value.name)
            if not (isinstance(owner.kind, k.Array) and vectors.assign(e, owner, index, source)):
                operators.set_item(e, owner, index, variables.read(statement.value.name))
        elif isinstance(statement, ir.DelItem):
            owner, index = (variables.read(x.name) for x in (statement.target, statement.index))
            operators.delete_item(e, owner, index)
        elif not isinstance(statement, ir.PopBlock):
            raise Refusal(f"the statement {type(statement).__name__} cannot be compiled")

    def _assign(self, name: str, node: Any, dying: set[str]) -> None:
        e, variables = self._e, self._variables
        if isinstance(node, ir.Yield):
            self._take_step(variables.read(node.value.name))
            value = words.NONE
        elif isinstance(node, ir.Var) and is_temporary(node.name):
            value = vectors.force(e, variables.peek(node.name))  # may restore an unbound variable
        else:
            value = self._expressions.value_of(node)
        may_wait = is_temporary(name) and self._body.is_used_once(name)
        variables.assign(name, value if may_wait else vectors.force(e, value), dying)

    def _take_step(self, item: Value) -> None:
        """What `yield` does, in a generator expression that a builtin consumes."""
        e, fold, running = self._e, self._callee.fold, self._variables.peek(RUNNING)
        if fold == "list":
            lists.append(e, running, item)
        elif fold == "sum":
            self._variables.assign(RUNNING, sums.add(e, running, item))
        elif fold in ("min", "max"):

            def step(best: Value) -> Value:
                return item if best.kind == k.UNBOUND else operators.extreme(e, fold, best, item)

            self._variables.assign(RUNNING, e.split([running], step))
        else:
            test = operators.binary(e, "==", item, running) if fold == "in" else item
            decides = operators.negate(e, test).part if fold == "all" else operators.truth(e, test)
            with e.rarely(decides):
                self._return(words.boolean(fold != "all"))

    def _end_fold(self) -> Value:
        e, fold, running = self._e, self._callee.fold, self._variables.peek(RUNNING)
        if fold == "in":
            return words.boolean(False)
        if fold == "sum":
            return sums.finish(e, running)

        def checked(value: Value) -> Value:
            return sites.raise_error(e, f"{fold}(())") if value.kind == k.UNBOUND else value

        return e.split([running], checked) if fold in ("min", "max") else running

    def _terminator(self, statement: Any) -> None:
        e, variables = self._e, self._variables
        if isinstance(statement, ir.Return):
            self._return(
                self._end_fold() if self._callee.fold else variables.read(statement.value.name)
            )
        if isinstance(statement, ir.Raise) and statement.exception is not None:
            sites.raise_error(e, "raise {0}", variables.read(statement.exception.name))
        if not isinstance(statement, (ir.Jump, ir.Branch)):
            raise Refusal(f"this {type(statement).__name__.lower()} statement cannot be compiled")
        variables.force_pending()
        is_jump = isinstance(statement, ir.Jump)
        test = words.boolean(is_jump or operators.truth(e, variables.read(statement.cond.name)))
        e.release_temporaries()
        targets = statement.get_targets()
        if test.known is not None:
            self._edges.jump(targets[not test.known])
            return
        edges = [e.new_block(), e.new_block()]
        e.builder.cbranch(test.part, *edges)
        for edge, target in zip(edges, targets, strict=True):
            e.builder.position_at_end(edge)
            self._edges.jump(target)

    def _return(self, value: Value) -> NoReturn:
        e = self._e
        value = e.convert(value, e.program.widen(self._instance, value.kind))
        e.retain(value)
        words.store(e.builder, value, self._result)
        e.release_temporaries()
        self._variables.hand_over({})
        e.builder.ret(e.builder.load(e.effects))
        raise Unreachable
