"""Names a guarded expression as the user would write it, and shows text in a notebook."""

import re

from pyhook._text import one_line
from pyhook.guards import ExprNodeBase
from pyhook.guards._libraries import REGISTERED

# Each of these kinds of expression reads a part of its first operand.
_STEPS = ("attribute", "item", "class_lookup", "own_attribute", "dict_lookup")
_OWN_ATTRIBUTE = re.compile(r"\.__dict__\['([^\W\d]\w*)'\]")


def as_written(text: str) -> str:
    """`self.__dict__['_modules']['layers']._modules['0']` becomes `self.layers[0]`."""
    if "['" not in text:
        return text
    text = _OWN_ATTRIBUTE.sub(r".\1", text)
    dicts = "|".join(name for each in REGISTERED.values() for name in each.member_dicts)
    member = rf"\.(?:{dicts})\['(\w+)'\]"
    return re.sub(member, lambda m: f"[{m[1]}]" if m[1].isdigit() else f".{m[1]}", text)


def name_of(expr: ExprNodeBase) -> str:
    """The text begins with "global" if the value is a global, or is reached through one."""
    text = one_line(as_written(expr.stringify()))
    root = expr
    while root._kind in _STEPS:
        root = root._operands[0]
    is_global = root._kind in ("global", "global_of")
    return f"global {text}" if is_global and not text.startswith("global ") else text


def as_html(text: str, details: str = "") -> str:
    from html import escape

    block = '<pre style="white-space:pre-wrap">{}</pre>'.format
    more = f"<details><summary>details</summary>{block(escape(details))}</details>"
    # The classes keep a notebook from reading dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{block(escape(text))}'
        f"{more if details else ''}</div>"
    )
