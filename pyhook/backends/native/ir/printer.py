"""The SSA form as text."""

from __future__ import annotations

from .graph import Function, Op


def show(function: Function) -> str:
    blocks = function.blocks()
    labels = {block: f"b{index}" for index, block in enumerate(blocks)}
    names: dict[Op, str] = {}

    def name(op: Op) -> str:
        if op.block is None and op not in function.parameters:
            return str(op.detail) if op.name == "const" else f"{op.name}[{op.detail}]"
        return names.setdefault(op, f"v{len(names)}")

    lines = [f"{function.name}({', '.join(map(name, function.parameters))})"]
    for block in blocks:
        lines.append(f"{labels[block]}:")
        for op in block:
            words = [f"{name(op)} ="] * (op.type != "void") + [op.name]
            words += [str(op.detail)] * (op.detail is not None) + [", ".join(map(name, op.args))]
            words += [labels[each] for each in block.successors] * (op is block.end)
            if op.check and op.state:
                words.append(f"else exit({', '.join(map(name, op.state.args))}): {op.check.reason}")
            lines.append("  " + " ".join(filter(None, words)))
    return "\n".join(lines)
