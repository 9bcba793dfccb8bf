"""The value of each expression of Numba's IR."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

from numba.core import ir

from pyhook.compiler import Refusal

from .. import _kinds as k
from . import calls, elementwise, helpers, lists, operators, sequences, vectors, words
from .emitter import Emitter
from .frontend import Body, GlobalName
from .program import Callee
from .variables import Variables
from .words import Value

_BINARY = {
    operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/",
    operator.floordiv: "//", operator.mod: "%", operator.pow: "**", operator.matmul: "@",
    operator.lshift: "<<", operator.rshift: ">>", operator.and_: "&", operator.or_: "|",
    operator.xor: "^", operator.lt: "<", operator.le: "<=", operator.eq: "==", operator.ne: "!=",
    operator.gt: ">", operator.ge: ">=", operator.is_: "is", operator.is_not: "is not",
}  # fmt: skip
_UNARY = {operator.neg: "-{0}", operator.pos: "+{0}", operator.invert: "~{0}"}
# What Numba writes for a condition, a slice, an f-string and the like.
_IMPLICIT = (bool, slice, str, tuple, list, any, all, AssertionError)


class Expressions:
    def __init__(
        self, e: Emitter, variables: Variables, callee: Callee, parameters: Mapping[str, Value]
    ) -> None:
        self._e = e
        self._variables = variables
        self._callee = callee
        self._parameters = parameters

    def value_of(self, node: Any) -> Value:
        e, function = self._e, self._callee.function
        if isinstance(node, ir.Var):
            return self._read(node)
        if isinstance(node, ir.Const):
            return words.constant(node.value) if not hasattr(node.value, "co_code") else words.NONE
        if isinstance(node, ir.Arg):
            return self._parameters.get(node.name.replace("implicit0", ".0"), words.NONE)
        if isinstance(node, ir.FreeVar):
            if node.name in self._parameters:
                return self._parameters[node.name]
            return helpers.read_outside(e, (*function, ("cell", node.index)))
        if isinstance(node, ir.Global) and isinstance(node.value, GlobalName):
            return helpers.read_outside(e, (*function, ("global", node.name)))
        if isinstance(node, ir.Global) and node.value in _IMPLICIT:
            return Value(k.Constant(node.value))
        name = node.op if isinstance(node, ir.Expr) else getattr(node, "name", type(node).__name__)
        method = getattr(self, f"_op_{name}", None)
        if method is None:
            raise Refusal(f"the operation {name} cannot be compiled")
        return method(node)  # type: ignore[no-any-return]

    def _read(self, variable: Any) -> Value:
        return self._variables.read(variable.name)

    def _peek(self, variable: Any) -> Value:
        return self._variables.peek(variable.name)

    def _op_cast(self, node: Any) -> Value:
        return self._read(node.value)

    def _op_set_aside(self, node: Any) -> Value:
        return self._peek(node.value)

    def _op_null(self, node: Any) -> Value:
        return words.NONE

    def _op_binop(self, node: Any) -> Value:
        e = self._e
        if node.fn is operator.contains:
            return operators.contains(e, self._read(node.lhs), self._read(node.rhs))
        symbol = _BINARY[node.fn]
        fused = vectors.operator(e, symbol, self._peek(node.lhs), self._peek(node.rhs))
        return fused or operators.binary(e, symbol, self._read(node.lhs), self._read(node.rhs))

    def _op_inplace_binop(self, node: Any) -> Value:
        symbol, left, right = _BINARY[node.immutable_fn], self._peek(node.lhs), self._peek(node.rhs)
        self._variables.force_pending(spare=node.rhs.name)
        if isinstance(left.kind, k.Array) and vectors.update(self._e, symbol, left, right):
            return left
        return operators.in_place(self._e, symbol, self._read(node.lhs), self._read(node.rhs))

    def _op_unary(self, node: Any) -> Value:
        if node.fn is operator.not_:
            return operators.negate(self._e, self._read(node.value))
        text, fused = _UNARY[node.fn], None
        if node.fn is not operator.pos:
            operation = "negative" if node.fn is operator.neg else "invert"
            fused = elementwise.make(self._e, text, operation, [self._peek(node.value)])
        return fused or operators.unary(self._e, text, self._read(node.value))

    def _op_getattr(self, node: Any) -> Value:
        owner = self._peek(node.value)
        if elementwise.is_pending(owner) and node.attr in vectors.FUSED_METHODS:
            return words.group("method", [owner], node.attr)
        self._before_user_code(owner)
        return operators.attribute(self._e, self._read(node.value), node.attr)

    def _op_getitem(self, node: Any) -> Value:
        self._before_user_code(self._peek(node.value))
        return operators.get_item(self._e, self._read(node.value), self._read(node.index))

    def _before_user_code(self, owner: Value) -> None:
        """An object's property or `__getitem__` may store into any array."""
        if any(isinstance(x, k.Outside) and x.role == "object" for x in k.options(owner.kind)):
            self._variables.force_pending()

    def _op_static_getitem(self, node: Any) -> Value:
        return operators.get_item(self._e, self._read(node.value), words.constant(node.index))

    def _op_build_tuple(self, node: Any) -> Value:
        return words.group("tuple", [self._read(each) for each in node.items])

    def _op_build_list(self, node: Any) -> Value:
        return lists.build(self._e, [self._read(each) for each in node.items])

    def _op_exhaust_iter(self, node: Any) -> Value:
        e = self._e
        return e.split([self._read(node.value)], lambda each: sequences.unpack(e, each, node.count))

    def _op_getiter(self, node: Any) -> Value:
        return self._e.split(
            [self._read(node.value)], lambda each: sequences.iterate(self._e, each)
        )

    def _op_iternext(self, node: Any) -> Value:
        iterator = self._read(node.value)
        found, item, after = sequences.advance(self._e, iterator).items
        if after.kind == iterator.kind:
            self._variables.replace(node.value.name, after)
        else:
            self._variables.assign(node.value.name, after)
        return words.group("tuple", (item, found))

    def _op_pair_first(self, node: Any) -> Value:
        return self._read(node.value).items[0]

    def _op_pair_second(self, node: Any) -> Value:
        return self._read(node.value).items[1]

    def _op_make_function(self, node: Any) -> Value:
        body: Body = self._e.program.body(self._callee.code)
        if node.defaults or not body.may_capture(node.code):
            raise Refusal(f"the nested function {node.code.co_name} cannot be compiled")
        captured = self._read(node.closure).items if node.closure else []
        return words.group("closure", captured, Callee(self._callee.function, node.code))

    def _op_call(self, node: Any) -> Value:
        if node.varkwarg is not None:
            raise Refusal("a call with **keywords cannot be compiled")
        function = self._peek(node.func)
        if node.vararg is None and (fused := self._fuse_call(function, node)):
            return fused
        if function.kind != k.Constant(slice):
            self._variables.force_pending()
        positional = [self._read(each) for each in node.args]
        if node.vararg is not None:
            rest = self._read(node.vararg)
            if not rest.is_group("tuple"):
                raise Refusal("a call with * on anything but a tuple cannot be compiled")
            positional += rest.items
        keywords = {name: self._read(each) for name, each in node.kws}
        return calls.call(self._e, self._read(node.func), calls.Arguments(positional, keywords))

    def _fuse_call(self, function: Value, node: Any) -> Value | None:
        keywords = {name: self._peek(each) for name, each in node.kws}
        is_library = isinstance(function.kind, k.Outside) and function.kind.role == "library"
        if keywords.keys() - {"axis"} or not (is_library or function.is_group("method")):
            return None
        arguments = list(map(self._peek, node.args))
        return vectors.call(self._e, function, arguments, keywords.get("axis"))
