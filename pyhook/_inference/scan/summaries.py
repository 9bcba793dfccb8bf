"""What one code object can read, worked out from its bytecode alone.

A path is a name followed by attributes and constant subscripts, such as `config.layers[0].size`.
Whatever is read in any other way is noted only by name, or by the special methods that it uses.
"""

import dataclasses
import enum
import sys
from types import CodeType
from typing import Any, NamedTuple

from pyhook._bytecode import decoding
from pyhook._bytecode.decoding import Instruction
from pyhook._call import parameter_names
from pyhook._inference import patterns, protocols
from pyhook._state import objects

Link = tuple[str, Any]  # a name, attribute or subscript in the code, by its kind and its key


class Use(enum.Enum):
    ESCAPES = enum.auto()  # Anything may be done with it.
    CALLED = enum.auto()
    IDENTIFIED = enum.auto()  # by `is`
    TESTED_FOR = enum.auto()  # by the global `isinstance`


class AccessChain(NamedTuple):
    root: Link  # of the kind "argument", "global", "cell", "import" or "constant"
    steps: tuple[Link, ...]
    line: int
    use: Use = Use.ESCAPES
    constants: tuple[Any, ...] = ()  # for a call: each argument if it is a string, else None


@dataclasses.dataclass
class Summary:
    paths: list[AccessChain] = dataclasses.field(default_factory=list)
    names: dict[str, int] = dataclasses.field(default_factory=dict)  # with the line of each
    protocols: set[str] = dataclasses.field(default_factory=set)  # looked up on classes only
    stored: set[str] = dataclasses.field(default_factory=set)  # variables
    constants: list[object] = dataclasses.field(default_factory=list)
    rebinds: bool = False  # It assigns to a global or an attribute.
    unguardable: tuple[str, int] | None = None


_PROTOCOLS = {
    name: wanted
    for wanted, names in {
        protocols.TRUTH: "TO_BOOL UNARY_NOT POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE GET_LEN"
        " JUMP_IF_TRUE_OR_POP JUMP_IF_FALSE_OR_POP",
        protocols.ITERATION: "GET_ITER UNPACK_SEQUENCE UNPACK_EX LIST_EXTEND",
        patterns.DELEGATE.protocols: "GET_YIELD_FROM_ITER GET_AWAITABLE GET_AITER GET_ANEXT",
        protocols.SUBSCRIPT: "BINARY_SUBSCR BINARY_SLICE",
        protocols.ITEM_ASSIGNMENT: "STORE_SUBSCR STORE_SLICE DELETE_SUBSCR",
        protocols.MEMBERSHIP: "CONTAINS_OP",
        protocols.HASH | protocols.MAPPING: "BUILD_SET SET_ADD SET_UPDATE BUILD_MAP MAP_ADD"
        " DICT_UPDATE DICT_MERGE",
        protocols.TEXT: "FORMAT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC CONVERT_VALUE",
        protocols.CONTEXT: "BEFORE_WITH BEFORE_ASYNC_WITH LOAD_SPECIAL",
        protocols.CALL | protocols.ITERATION: "CALL_FUNCTION_EX",
        protocols.HASH | {"get"}: "MATCH_KEYS",
        protocols.CALL: "RAISE_VARARGS",
        protocols.NONE: "CHECK_EXC_MATCH CHECK_EG_MATCH",
    }.items()
    for name in names.split()
} | protocols.UNARY
_EMPTY_SLOT_IS_BELOW = sys.version_info < (3, 13)  # A call keeps that slot for `self`.
_LEAVE_THE_STACK = frozenset({"PRECALL", "KW_NAMES", "NOP", "NOT_TAKEN", "RESUME"})


def loosen_path(summary: Summary, path: AccessChain) -> None:
    """Notes the steps of a path as taken from a value that is not known."""
    for kind, key in path.steps:
        if kind == "attribute":
            summary.names.setdefault(key, path.line)
        else:
            summary.protocols |= protocols.SUBSCRIPT
    if path.use is Use.CALLED:
        summary.protocols |= protocols.CALL


class _Summariser:
    """Follows the top of the value stack through each run of instructions without a jump."""

    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._parameters = parameter_names(code)
        self._summary = Summary()
        self._stack: list[AccessChain | None] = []

    def summarise(self) -> Summary:
        code, summary = self._code, self._summary
        targets = decoding.jump_targets(code)
        for each in decoding.instructions(code):
            if each.start in targets:
                self._flush()
            self._follow(each)
        if "__class__" in code.co_freevars and code.co_argcount:  # `super()` takes it unseen
            receiver = "argument", code.co_varnames[0]
            summary.paths.append(AccessChain(receiver, (), code.co_firstlineno))
        for nested in decoding.nested_code(code):
            self._merge(nested, summary_of(nested))
        paths, summary.paths = summary.paths, []
        for path in paths:
            if path.root[0] == "argument" and path.root[1] in summary.stored:
                loosen_path(summary, path)
                summary.paths.append(AccessChain(path.root, (), path.line))
            else:
                summary.paths.append(path)
        return summary

    def _merge(self, nested: CodeType, inner: Summary) -> None:
        summary = self._summary
        summary.names = inner.names | summary.names
        summary.protocols |= inner.protocols
        summary.stored |= inner.stored.intersection(nested.co_freevars)
        summary.constants += inner.constants
        summary.rebinds |= inner.rebinds
        summary.unguardable = summary.unguardable or inner.unguardable
        for path in inner.paths:
            kind, name = path.root
            outer = None if kind == "argument" else path.root
            root = self._variable(name) if kind == "cell" else outer
            if root is None:
                loosen_path(summary, path)
            else:
                summary.paths.append(path._replace(root=root))

    def _variable(self, name: str) -> Link | None:
        if name in self._code.co_freevars:
            return "cell", name
        return ("argument", name) if name in self._parameters else None

    def _pop(self, count: int) -> list[AccessChain | None]:
        popped = [self._stack.pop() if self._stack else None for _ in range(count)]
        return popped[::-1]

    def _use(self, paths: list[AccessChain | None], use: Use = Use.ESCAPES) -> None:
        self._summary.paths += (
            path._replace(use=use) for path in paths if path and path.root[0] != "constant"
        )

    def _flush(self) -> None:
        self._use(self._pop(len(self._stack)))

    def _push(self, root: Link | None, each: Instruction) -> None:
        self._stack.append(root and AccessChain(root, (), each.line))

    def _follow(self, each: Instruction) -> None:
        match each.name:
            case "LOAD_CONST":
                if type(each.value) is not CodeType:
                    self._summary.constants.append(each.value)
                self._push(("constant", each.value), each)
            case "LOAD_GLOBAL":
                self._push(("global", each.value), each)
            case "LOAD_DEREF":
                self._push(self._variable(each.value), each)
            case "LOAD_FAST":  # This also loads a cell for a closure.
                is_parameter = each.value in self._parameters
                self._push(("argument", each.value) if is_parameter else None, each)
            case "PUSH_NULL":
                self._push(None, each)
            case "LOAD_ATTR":
                self._attribute(each)
            case "CALL" | "CALL_KW":
                self._call(each)
            case "IMPORT_NAME":
                level, names = (path and path.root[1] for path in self._pop(2))
                self._push(("import", (each.value, level, bool(names))), each)
            case name if name not in _LEAVE_THE_STACK:
                self._operate(each)
        if each.is_for_call and each.name != "LOAD_SUPER_ATTR":
            self._stack.insert(len(self._stack) - _EMPTY_SLOT_IS_BELOW, None)

    def _attribute(self, each: Instruction) -> None:
        (owner,) = self._pop(1)
        if owner is not None and owner.root[0] != "constant":
            steps = (*owner.steps, ("attribute", each.value))
            self._stack.append(owner._replace(steps=steps, line=each.line))
            return
        self._push(None, each)
        template = owner and owner.root[1]
        if type(template) is str and each.value in ("format", "format_map"):
            access = patterns.of_template(template)
            self._summary.protocols |= access.protocols
            self._summary.names = dict.fromkeys(access.names, each.line) | self._summary.names
        else:
            self._summary.names.setdefault(each.value, each.line)

    def _call(self, each: Instruction) -> None:
        first, second, *args = self._pop(each.argument + (3 if each.name == "CALL_KW" else 2))
        callee = first or second
        if callee is None or (first and second) or callee.root[0] == "constant":
            self._summary.protocols |= protocols.CALL
            self._use([first, second])
        else:
            held = (arg.root[1] if arg and arg.root[0] == "constant" else None for arg in args)
            constants = tuple(value if type(value) is str else None for value in held)
            self._use([callee._replace(constants=constants)], Use.CALLED)
            if callee.root == ("global", "isinstance") and not callee.steps and len(args) == 2:
                self._use([args.pop()], Use.TESTED_FOR)
        self._use(args)
        self._push(None, each)

    def _operate(self, each: Instruction) -> None:
        summary, name = self._summary, each.name
        if name in ("BINARY_OP", "COMPARE_OP", "IS_OP", "BINARY_SUBSCR"):
            self._binary(each)
            return
        if name in ("POP_JUMP_IF_NONE", "POP_JUMP_IF_NOT_NONE"):
            self._use(self._pop(1), Use.IDENTIFIED)
        elif name in ("STORE_FAST", "STORE_DEREF", "DELETE_FAST", "DELETE_DEREF"):
            summary.stored.add(each.value)
        elif name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            summary.rebinds = True
        elif name in ("STORE_ATTR", "DELETE_ATTR"):
            summary.rebinds = True
            summary.protocols |= protocols.ASSIGNMENT | {each.value}
        elif name in ("IMPORT_FROM", "LOAD_SUPER_ATTR"):
            summary.names.setdefault(each.value, each.line)
            summary.protocols |= protocols.CALL if name == "LOAD_SUPER_ATTR" else protocols.NONE
        elif name == "MATCH_CLASS":
            self._match_class(each)
        elif name in _PROTOCOLS:
            summary.protocols |= _PROTOCOLS[name]
        elif name not in decoding.INERT:
            self._refuse(decoding.unknown_instruction(name), each)
        self._flush()

    def _refuse(self, action: str, each: Instruction) -> None:
        self._summary.unguardable = self._summary.unguardable or (action, each.line)

    def _match_class(self, each: Instruction) -> None:
        summary, names = self._summary, self._stack[-1] if self._stack else None
        summary.protocols |= protocols.INSTANCE_CHECK
        if each.argument or names is None:
            self._refuse("matches a class's attributes by position", each)
        else:
            summary.names = dict.fromkeys(names.root[1], each.line) | summary.names

    def _binary(self, each: Instruction) -> None:
        left, right = self._pop(2)
        if each.name == "BINARY_SUBSCR":
            is_constant = right and right.root[0] == "constant" and objects.is_scalar(right.root[1])
            if left and right and is_constant and left.root[0] != "constant":
                self._stack.append(left._replace(steps=(*left.steps, ("item", right.root[1]))))
                return
            self._summary.protocols |= _PROTOCOLS[each.name]
        elif each.name != "IS_OP":
            table = protocols.BINARY if each.name == "BINARY_OP" else protocols.COMPARISON
            self._summary.protocols |= table[each.value]
        self._use([left, right], Use.IDENTIFIED if each.name == "IS_OP" else Use.ESCAPES)
        self._push(None, each)


summary_of: decoding.PerCode[Summary] = decoding.PerCode(lambda code: _Summariser(code).summarise())
