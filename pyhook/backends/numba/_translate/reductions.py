"""Reductions of small arrays, in one loop with the expression that they reduce."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from numba.core import cgutils

from .. import _kinds as k
from .._library import names
from . import arrays, casts, elementwise, ranks, samples, statistics, words
from .arrays import Strided
from .elementwise import MAX_COSTLY, Sweep, element, is_vector, shape
from .emitter import Emitter
from .sites import Attempt
from .words import WORD, Part, Value

_MAX_SUMMED = 2048  # past this, NumPy's pairwise sum is more exact, and about as fast
METHODS = names("all any argmax argmin dot max mean min prod std sum var")
FUNCTIONS = {
    **{f"numpy.{name}": name for name in (*METHODS, "count_nonzero", "median")},
    "numpy.amin": "min",
    "numpy.amax": "max",
    "numpy.linalg.norm": "norm",
}


def reduce(
    e: Emitter, name: str, text: str, operands: Sequence[Value], axis: Value | None = None
) -> Value | None:
    """Over all axes, or over one axis of a matrix. `axis` is the last of the operands."""
    given = operands if axis is None else operands[:-1]
    data = list(given[isinstance(given[0].kind, k.Outside) :])
    if len(data) != 1 + (name == "dot") or not all(map(is_vector, data)):
        return None
    sizes = shape(data[0])
    if name == "dot" and any(len(shape(each)) > 1 for each in data):
        return None
    if axis is not None and (axis.kind != k.INT or axis.known not in (-1, 0, 1) or len(sizes) != 2):
        return None
    result = samples.predict(e.program, text, list(map(elementwise.stand_in, operands))).kind
    if not isinstance(result, k.Number if axis is None else k.Array):
        return None
    assert isinstance(result, (k.Number, k.Array))
    kind = result if isinstance(result, k.Number) else k.Number(result.dtype)
    if len(sizes) > 1 and _depends_on_layout(name, kind, data[0], axis):
        return None
    whole, flat = elementwise.spelled(text, operands)
    attempt = Attempt(e, whole, *flat)
    most = _MAX_SUMMED if all(map(elementwise.is_cheap, data)) else MAX_COSTLY
    count = elementwise.limit_size(attempt, sizes, most)
    attempt.defer_if(e.builder.icmp_signed("==", count, WORD(0)))
    for each in data:
        elementwise.require_fit(attempt, each, sizes)

    def term(indices: Sequence[Part], doubts: list[Part]) -> Value:
        values = [element(e, each, indices, doubts) for each in data]
        if name not in ("dot", "norm"):
            return values[0]
        parts = [casts.cast(e, each, kind).part for each in values]
        multiply = e.builder.fmul if kind.family == "f" else e.builder.mul
        return Value(kind, (multiply(parts[0], parts[-1]),))

    item = k.Number(elementwise.stand_in(data[0]).kind.dtype)
    if axis is None:
        return attempt.finish(_fold(name, Sweep(attempt, sizes, item, term), kind))
    along = axis.known % 2
    out = arrays.allocate(attempt, kind.dtype, [sizes[1 - along]], zeroed=False)
    with cgutils.for_range(e.builder, sizes[1 - along]) as line:

        def term_of_line(indices: Sequence[Part], doubts: list[Part]) -> Value:
            return term([line.index, *indices] if along else [*indices, line.index], doubts)

        sweep = Sweep(attempt, [sizes[along]], item, term_of_line)
        Strided(e, out).store([line.index], _fold(name, sweep, kind))
    return attempt.finish(out)


def _depends_on_layout(name: str, kind: k.Number, value: Value, axis: Value | None) -> bool:
    """NumPy goes in memory order, which decides if a product overflows, or a variance is 0."""
    if name == "prod":
        return kind.family == "f" and axis is None
    in_rows = all(each.kind.dense for each in elementwise.leaves(value) if is_vector(each))
    return name in ("std", "var") and not (in_rows and (axis is None or axis.known != 0))


def _fold(name: str, sweep: Sweep, kind: k.Number) -> Value:
    e = sweep.attempt.e
    e.program.does_numpy_floats |= kind.family == "f"
    if name == "median":
        return Value(kind, (statistics.median(sweep, kind),))
    if name in ("std", "var"):
        total = statistics.variance(sweep, kind)
    elif name in ("argmin", "argmax", "min", "max"):
        place, best = _extreme(name[-3:], sweep)
        return Value(kind, (place if name.startswith("arg") else best,))
    else:
        total = _accumulate(name, sweep, kind)
    if kind.family == "f":
        sweep.attempt.defer_if(casts.not_finite(e, total))
    if name == "mean":
        total = e.builder.fdiv(total, casts.cast(e, words.integer(sweep.total()), kind).part)
    elif name in ("norm", "std"):
        total = casts.float_function(e, "llvm.sqrt", total)
    return Value(kind, (total,))


def _accumulate(name: str, sweep: Sweep, kind: k.Number) -> Part:
    e = sweep.attempt.e
    builder, first = e.builder, words.part_types(kind)[0](int(name in ("prod", "all")))
    combine: Callable[[Part, Part], Part]
    if name == "all":
        combine = builder.and_
    elif name == "prod":
        combine = builder.fmul if kind.family == "f" else builder.mul
    elif kind.family == "f":
        combine = lambda old, new: builder.fadd(old, new, flags=["reassoc"])  # noqa: E731
    else:
        combine = builder.or_ if kind.family == "b" else builder.add
    builder.store(first, running := e.variable(first))
    with sweep.each() as (_, value, _):
        new = casts.cast(e, value, k.BOOL) if name == "count_nonzero" else value
        builder.store(combine(builder.load(running), casts.cast(e, new, kind).part), running)
    return builder.load(running)


def _extreme(name: str, sweep: Sweep) -> tuple[Part, Part]:
    """The first place of the least or the greatest item, and that item."""
    e = sweep.attempt.e
    builder, symbol = e.builder, "<" if name == "min" else ">"
    initial = (WORD(0), WORD(2**63 - 1 if name == "min" else -(2**63)))
    place, best = cells = [e.variable(each) for each in initial]
    for pair in zip(initial, cells, strict=True):
        builder.store(*pair)
    builder.store(words.FALSE, signed := e.variable(words.FALSE))
    with sweep.each() as (position, value, doubts):
        doubts.append(ranks.is_nan(e, value))
        builder.store(builder.or_(builder.load(signed), ranks.is_negative_zero(e, value)), signed)
        new = builder.sext(ranks.rank(e, value), WORD)
        wins = builder.icmp_signed(symbol, new, old := builder.load(best))
        builder.store(builder.select(wins, new, old), best)
        builder.store(builder.select(wins, position, builder.load(place)), place)
    is_zero = builder.icmp_signed("==", builder.load(best), WORD(0))
    sweep.attempt.defer_if(builder.and_(is_zero, builder.load(signed)))  # NumPy picks the sign
    return builder.load(place), ranks.from_rank(e, builder.load(best), sweep.item).part
