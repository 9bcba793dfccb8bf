"""The special methods that each kind of operation may look up on its operands."""

Protocols = frozenset[str]


def _dunders(names: str) -> Protocols:
    return frozenset(f"__{name}__" for name in names.split())


_STEMS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift",
}  # fmt: skip

NONE: Protocols = frozenset()
INDEX = _dunders("index")
NUMBER = INDEX | _dunders("int float complex trunc floor ceil round abs")
TRUTH = _dunders("bool len")
ITERATION = _dunders("iter next getitem len length_hint reversed")
MAPPING = ITERATION | {"keys"}
EQUALITY = TRUTH | _dunders("eq ne")
ORDER = EQUALITY | _dunders("lt le gt ge")
HASH = EQUALITY | _dunders("hash")
MEMBERSHIP = HASH | ITERATION | _dunders("contains")
TEXT = _dunders("repr str format bytes")
CONTEXT = _dunders("enter exit aenter aexit")
DELEGATION = _dunders("await aiter anext") | {"send", "throw", "close"}
SUBSCRIPT = HASH | INDEX | _dunders("getitem missing")
ITEM_ASSIGNMENT = HASH | INDEX | ITERATION | _dunders("setitem delitem")
ATTRIBUTES = _dunders("getattribute getattr get")
ASSIGNMENT = _dunders("setattr delattr set delete")
CONSTRUCTION = _dunders("new init del")
REDUCTION = _dunders("reduce getstate getnewargs getnewargs_ex slotnames") | {"items"}
CALL = _dunders("call")
INSTANCE_CHECK = _dunders("instancecheck subclasscheck class")
ARRAY = _dunders(
    "array array_ufunc array_function array_interface array_struct array_priority array_wrap"
    " buffer dlpack torch_function jax_array"
)

UNARY = {
    "UNARY_NEGATIVE": _dunders("neg"),
    "UNARY_POSITIVE": _dunders("pos"),
    "UNARY_INVERT": _dunders("invert"),
}
BINARY = {symbol: _dunders(f"{stem} r{stem}") for symbol, stem in _STEMS.items()}
BINARY["*"] |= INDEX  # sequence * count
BINARY["%"] |= TEXT | NUMBER | _dunders("getitem")  # string formatting
for _symbol in "&|^-":  # set operations
    BINARY[_symbol] |= HASH
BINARY |= {symbol + "=": BINARY[symbol] | {f"__i{stem}__"} for symbol, stem in _STEMS.items()}
BINARY["+="] |= ITERATION
BINARY["|="] |= MAPPING
IN_PLACE = {f"{symbol}=": f"__i{stem}__" for symbol, stem in _STEMS.items()}
OPERATORS = NONE.union(*UNARY.values(), *BINARY.values())
COMPARISON = {"==": EQUALITY, "!=": EQUALITY, "<": ORDER, "<=": ORDER, ">": ORDER, ">=": ORDER}

ARITHMETIC = NUMBER | ORDER | (OPERATORS - TEXT - _dunders("hash")) | _dunders("divmod rdivmod")
ANY = ARITHMETIC | MAPPING | MEMBERSHIP | TEXT | SUBSCRIPT | CALL | ARRAY | _dunders("fspath")
