"""What tuples, lists, arrays, buffers, strings and ranges share: length, items and iteration.

An iterator is a value like any other, and advancing it gives a new one.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from llvmlite import ir

from pyhook.compiler import Refusal

from .. import _kinds as k
from .._abi import ABI
from . import arithmetic, arrays, casts, grids, lists, positions, sites, strings, words
from .emitter import Emitter, Unreachable
from .sites import Attempt
from .words import WORD, Part, Value, boolean, group, integer


def make_range(e: Emitter, arguments: Sequence[Value]) -> Value:
    """It has two items if the step is known to be 1."""
    text = f"range({', '.join(f'{{{index}}}' for index in range(len(arguments)))})"
    if not 1 <= len(arguments) <= 3 or not all(map(casts.is_index, arguments)):
        if all(each.is_number() or each.kind == k.NONE for each in arguments):
            sites.raise_error(e, text, *arguments)
        raise Refusal("this range cannot be compiled")
    attempt = Attempt(e, text, *arguments)
    parts = [casts.as_index(attempt, each) for each in arguments]
    if len(parts) == 3:
        attempt.raise_if(e.builder.icmp_signed("==", parts[2], WORD(0)))
    is_unit = len(parts) == 3 and arguments[2].known == 1
    return group(
        "range", map(integer, [WORD(0), *parts] if len(parts) == 1 else parts[: 3 - is_unit])
    )


def _range_length(e: Emitter, numbers: Value) -> Part:
    start, stop, step = (*numbers.parts, None)[:3]
    return positions.count_steps(e.builder, start, stop, step)


def length(e: Emitter, value: Value) -> Part | None:
    kind = value.kind
    if value.is_group("tuple"):
        return WORD(len(kind.items))
    if value.is_group("range"):
        count = _range_length(e, value)
        Attempt(e, "len({0})", value).raise_if(e.builder.icmp_signed("<", count, WORD(0)))
        return count
    if isinstance(kind, k.Array) and kind.rank > 0:
        return value.parts[ABI.array_sizes]
    if isinstance(kind, k.Buffer):
        return value.parts[ABI.buffer_length]
    if strings.is_string(value):
        return strings.length(e, value)
    return lists.length(e, value) if isinstance(kind, k.OpenList) else None


def item(e: Emitter, sequence: Value, index: Part) -> Value:
    """For an index that is in range."""
    if isinstance(sequence.kind, k.Array):
        return arrays.row(e, sequence, index)
    if isinstance(sequence.kind, k.OpenList):
        return lists.item(e, sequence, index)
    if isinstance(sequence.kind, k.Buffer):
        return arrays.buffer_item(e, sequence, index)
    if strings.is_string(sequence):
        return strings.item(e, sequence, index)
    if sequence.is_group("range"):
        start, _, step = (*sequence.parts, WORD(1))[:3]
        return integer(e.builder.add(start, e.builder.mul(index, step)))
    return _tuple_item(e, sequence, index)


def _tuple_item(e: Emitter, values: Value, index: Part) -> Value:
    builder, items = e.builder, values.items
    if not items:
        builder.unreachable()
        raise Unreachable
    if isinstance(index, ir.Constant):
        return items[int(index.constant)]
    kind = functools.reduce(e.program.join, values.kind.items)
    row = group("tuple", (e.convert(each, kind) for each in items))
    if row.parts and all(isinstance(part, ir.Constant) for part in row.parts):
        table = _constant_table(e, row)
    else:
        table = e.prologue.alloca(WORD, max(len(row.parts), 1))
        words.store(builder, row, table)
    return words.load(builder, kind, builder.gep(table, [builder.mul(index, WORD(k.width(kind)))]))


def _constant_table(e: Emitter, row: Value) -> Part:
    """A field of LLVM's structs starts a new word only if it is padded to one."""
    module = e.program.module
    fields = []
    for part in row.parts:
        size = 4 if part.type == words.F32 else -(-getattr(part.type, "width", 64) // 8)
        fields += [part, ir.ArrayType(words.BYTE, 8 - size)(None)]
    contents = ir.Constant.literal_struct(fields)
    table = ir.GlobalVariable(module, contents.type, module.get_unique_name("table"))
    table.linkage, table.global_constant, table.initializer = "private", True, contents
    table.align = 8
    return e.builder.bitcast(table, words.WORDS)


def get_item(e: Emitter, sequence: Value, index: Value) -> Value | None:
    """Of a tuple, a range, a string or a buffer."""
    if sequence.is_group("tuple") and positions.is_plain_slice(index):
        bounds = [each.known for each in index.items]
        if (
            all(each.known is not None or each.kind == k.NONE for each in index.items)
            and bounds[2] != 0
        ):
            return group("tuple", sequence.items[slice(*bounds)])
    if not casts.is_index(index) or (size := length(e, sequence)) is None:
        return None
    if sequence.is_group("tuple"):
        if index.known is not None and -size.constant <= index.known < size.constant:
            return sequence.items[int(index.known)]
        attempt = Attempt(e, "()[{0}]", index)
    else:
        attempt = Attempt(e, arrays.GET, sequence, index)
    return item(e, sequence, positions.position(attempt, index, size))


def unpack(e: Emitter, value: Value, count: int) -> Value:
    if value.is_group("tuple") and len(value.kind.items) == count:
        return value
    text = f"[{', '.join('_' * count)}] = {{0}}"
    size = length(e, value)
    if value.is_number() or value.kind == k.NONE or value.is_group("tuple"):
        sites.raise_error(e, text, value)
    if size is None:
        raise Refusal(f"unpacking a {k.describe(value.kind)} cannot be compiled")
    Attempt(e, text, value).raise_if(e.builder.icmp_signed("!=", size, WORD(count)))
    return group("tuple", [item(e, value, WORD(index)) for index in range(count)])


def iterate(e: Emitter, value: Value) -> Value:
    if value.is_group("iterator"):
        return value
    if value.is_group("range"):
        if len(value.parts) == 2:
            return group("iterator", value.items, "count")
        return group("iterator", (*value.items, integer(_range_length(e, value))), "step")
    if value.is_number() or value.kind == k.NONE:
        sites.raise_error(e, "iter({0})", value)
    if length(e, value) is None:
        raise Refusal(f"a loop over a {k.describe(value.kind)} cannot be compiled")
    return group("iterator", (value, integer(0)), "forwards")


def backwards(e: Emitter, value: Value) -> Value:
    size = length(e, value)
    if size is None:
        raise Refusal(f"reversing a {k.describe(value.kind)} cannot be compiled")
    return group("iterator", (value, integer(e.builder.sub(size, WORD(1)))), "backwards")


def advance(e: Emitter, iterator: Value) -> Value:
    """A tuple of whether there was an item, the item, and the iterator after it."""
    exhausted = e.new_block()
    ends = []
    kind: k.Kind = k.NONE
    with e.aside(start := e.new_block()):
        value, after = _step(e, iterator, exhausted)
        ends.append((group("tuple", (boolean(True), value, after)), e.builder.block))
        kind = value.kind
    e.builder.branch(start)
    ends.append((group("tuple", (boolean(False), words.zeroed(kind), iterator)), exhausted))
    result = e.merge(ends)
    if e.precheck and iterator.is_group("iterator") and iterator.kind.detail in ("count", "step"):
        # The intervals of the iterator's parts are those that they had before the first turn.
        bounds = e.precheck.of_range(*(*iterator.parts, WORD(1))[:3])
        e.precheck.note(result.items[1].part, bounds)
    return result


def _step(e: Emitter, iterator: Value, exhausted: ir.Block) -> tuple[Value, Value]:
    if isinstance(iterator.kind, k.Union):
        pair = e.split([iterator], lambda each: group("tuple", _step(e, each, exhausted)))
        return pair.items[0], pair.items[1]
    builder, form, state = e.builder, iterator.kind.detail, iterator.items

    def require(condition: Part) -> None:
        onward = e.new_block()
        builder.cbranch(condition, onward, exhausted)
        builder.position_at_end(onward)

    def plus(value: Value, change: int) -> Value:
        return integer(builder.add(value.part, WORD(change), flags=["nsw"]))

    if form == "count":
        require(builder.icmp_signed("<", state[0].part, state[1].part))
        value, state = state[0], [plus(state[0], 1), state[1]]
    elif form == "step":
        value, stop, step, remaining = state
        require(builder.icmp_signed("!=", remaining.part, WORD(0)))
        following = integer(builder.add(value.part, step.part))
        state = [following, stop, step, integer(builder.sub(remaining.part, WORD(1)))]
    elif form == "enumerate":
        inner, after = _step(e, state[0], exhausted)
        value = group("tuple", (state[1], inner))
        state = [after, arithmetic.binary(e, "+", state[1], integer(1))]
    elif form in grids.FORMS:
        require(state[0].part)
        value, state = grids.step(e, form, state)
    elif form == "zip":
        pairs = [_step(e, each, exhausted) for each in state]
        value, state = group("tuple", (pair[0] for pair in pairs)), [pair[1] for pair in pairs]
    else:
        sequence, index = state
        size = e.split([sequence], lambda each: integer(length(e, each)))
        require(builder.icmp_unsigned("<", index.part, size.part))
        value = e.split([sequence], lambda each: item(e, each, index.part))
        state = [sequence, plus(index, 1 if form == "forwards" else -1)]
    return value, group("iterator", state, form)
