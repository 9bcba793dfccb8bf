"""Turns the keys of a mapping of guards into expression nodes."""

import ast
import itertools
import operator

from pyhook._call import Call, parameter_names
from pyhook._errors import AnswerTypeError, AnswerValueError, type_name
from pyhook.guards import _expressions as e
from pyhook.guards._arguments import MAX_EXPRESSION_SIZE
from pyhook.guards._lookups import CallExpr

_SYMBOLS: dict[type, str] = {
    ast.UAdd: "+", ast.USub: "-", ast.Invert: "~", ast.Not: "not",
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip
_LITERALS = (ast.Constant, ast.Tuple, ast.USub, ast.UnaryOp, ast.Load)


def _error(text: str, problem: str) -> AnswerValueError:
    shown = text if len(text) < 80 else f"{text[:77]}..."
    return AnswerValueError(f"guards: the expression {shown!r} {problem}")


def parse(text: object) -> ast.expr:
    if not isinstance(text, str):
        raise AnswerTypeError(f"guards: expected keys that are str, got {type_name(text)}")
    if len(text) > MAX_EXPRESSION_SIZE:
        raise _error(text, f"is longer than the limit of {MAX_EXPRESSION_SIZE:,} characters")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise _error(text, f"does not parse: {error.args[0]}") from None
    except (RecursionError, MemoryError):
        raise _error(text, "is nested past the limit") from None


def resolve(text: str, call: Call) -> e.ExprNodeBase:
    """Names mean what they do in the function that is called."""
    tree = parse(text)
    try:
        return _Resolver(call).node(tree)
    except RecursionError:
        raise _error(text, "is nested past the limit") from None
    except (SyntaxError, ValueError) as error:
        raise _error(text, f"cannot be used: {error.args[0]}") from None


class _Resolver:
    def __init__(self, call: Call) -> None:
        self._call = call
        # A class is the last scope in the qualified name that has no locals.
        scopes = itertools.pairwise(call.code.co_qualname.split("."))
        classes = [outer for outer, inner in scopes if "<locals>" not in (outer, inner)]
        self._class = classes[-1].lstrip("_") if classes else ""

    def node(self, tree: ast.expr) -> e.ExprNodeBase:
        match tree:
            case ast.Name():
                return self._name(tree.id)
            case ast.Attribute():
                return e.AttributeExprNode(self.node(tree.value), self._mangled(tree.attr))
            case ast.Subscript() if not _has_slice(tree.slice):
                return e.ItemExprNode(self.node(tree.value), self.node(tree.slice))
            case _ if all(isinstance(each, _LITERALS) for each in ast.walk(tree)):
                return e.ConstantExprNode(ast.literal_eval(tree))
            case ast.UnaryOp():
                return e.UnaryExprNode(self.node(tree.operand), _SYMBOLS[type(tree.op)])
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return e.BinaryExprNode(self.node(left), self.node(right), _SYMBOLS[type(op)])
            case ast.Call(function, arguments, []) if ast.Starred not in map(type, arguments):
                made = CallExpr(operator.call, *map(self.node, [function, *arguments]))
            case _:
                made = self._in_python(tree)
        made.label = ast.unparse(tree)
        return made

    def _in_python(self, tree: ast.expr) -> CallExpr:
        """Turns an expression that has no node class into a function of the names in it."""
        parts = list(ast.walk(tree))
        for part in parts:
            if isinstance(part, ast.Attribute):
                part.attr = self._mangled(part.attr)
        # The compiler knows which names the expression binds for itself.
        source = ast.unparse(tree)
        pending, names = [compile(f"lambda: ({source})", "<guard>", "eval")], set()
        used = {part.id for part in parts if isinstance(part, ast.Name)}
        while pending:
            code = pending.pop()
            names |= used.intersection(code.co_names)
            pending += [each for each in code.co_consts if isinstance(each, type(code))]
        ordered = sorted(names)
        function = eval(f"lambda {', '.join(ordered)}: ({source})", {"__name__": __name__})
        return CallExpr(function, *map(self._name, ordered))

    def _mangled(self, name: str) -> str:
        is_private = self._class and name.startswith("__") and not name.endswith("__")
        return f"_{self._class}{name}" if is_private else name

    def _name(self, written: str) -> e.ExprNodeBase:
        name, code = self._mangled(written), self._call.code
        if name in code.co_freevars or name in parameter_names(code):
            return e.LocalVarExprNode(name)
        if name in code.co_varnames or name in code.co_cellvars:
            raise ValueError(f"{name!r} is a local variable, which has no value at entry")
        if name not in self._call.function.__globals__ and name not in self._call.builtins:
            raise ValueError(f"{name!r} is no parameter, free variable, global or builtin")
        return e.GlobalVarExprNode(name)


def _has_slice(index: ast.expr) -> bool:
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    return any(isinstance(part, ast.Slice | ast.Starred) for part in parts)
