"""The builtins that call a function of the program's, written so that they can be compiled in.

Their frames are hidden, as the C code that they stand for has none.
"""

from __future__ import annotations

import collections
import functools
from types import FunctionType
from typing import Any

from .._runtime import (
    ENDED,
    SKIPPED,
    begin_sort,
    count_cached_call,
    end_indexing,
    end_sort,
    keep_result,
    recall_result,
    take_number,
)
from .stubs import hide_functions, stub

# Releases differ in what a `defaultdict` does when its factory has stored the key meanwhile.
_probe: Any = collections.defaultdict(lambda: not _probe.setdefault(0, True))
_KEEPS_FIRST = _probe[0]
COUNT_ELEMENTS = vars(collections)["_count_elements"]


def find_extreme(source: Any, key: Any, has_key: bool, builtin: Any, default: Any) -> Any:
    """The default is in a tuple, if there is one."""
    best: Any  # These two start unbound, since None would be one more type to compile for.
    best_rank: Any
    is_first = True
    for item in source:
        rank = key(item) if has_key else item
        if is_first or (rank < best_rank if builtin is min else rank > best_rank):  # noqa: F821
            best, best_rank, is_first = item, rank, False
    if not is_first:
        return best
    if default:
        return default[0]
    raise builtin(())


def find_first(source: Any, default: Any) -> Any:
    for item in source:
        return item
    if default:
        return default[0]
    raise StopIteration


def take_next(source: Any) -> Any:
    for item in source:
        return item
    return ENDED


def next_for_builtin(source: Any) -> Any:
    """Stands for the `next` of the generators' type. The evaluator's loop would call that."""
    for item in source:
        return item
    return ENDED


def send(source: Any, sent: Any, marks_end: bool) -> Any:
    """Its script's loop sends the second variable, where another would send None."""
    for item in source:
        return item
    if marks_end:
        return ENDED
    raise StopIteration


def next_by_call(source: Any) -> Any:
    """For a generator that runs one of its own kind, and so cannot be inlined."""
    found = resume(source)
    if found is None:
        return ENDED
    return found[0]


def resume(source: Any) -> tuple[Any] | None:
    """The tuple keeps the item's type apart from that of the mark for the end."""
    for item in source:
        return (item,)
    return None


def accumulate(source: Any, function: Any, state: Any, finish: Any) -> Any:
    for item in source:
        state = function(state, item)
    return state if finish is None else finish(state)


def reduce(source: Any, function: Any) -> Any:
    state: Any
    is_first = True
    for item in source:
        state, is_first = item if is_first else function(state, item), False  # noqa: F821
    if is_first:
        raise functools.reduce(function, ())
    return state


def sort_copy(source: Any, key: Any, reverse: bool) -> list[Any]:
    items, keys = list(source), []
    for item in items:
        keys.append(key(item))  # A comprehension would have a frame.
    arrange(items, keys, reverse)
    return items


def sort_in_place(target: list[Any], key: Any, reverse: bool) -> None:
    """The list is empty while it is sorted."""
    items, keys = target[:], []
    saved = begin_sort(target)
    try:
        for item in items:
            keys.append(key(item))
        arrange(items, keys, reverse)
    finally:
        is_modified = end_sort(target, saved)
        target[:] = items
    if is_modified:
        raise ValueError("list modified during sort")


def arrange(items: list[Any], keys: list[Any], reverse: bool) -> None:
    items.sort(key=functools.partial(next, iter(keys)), reverse=reverse)


def bisect_by(items: Any, wanted: Any, low: int, high: int, key: Any, is_right: bool) -> int:
    while low < high:
        middle = (low + high) // 2
        rank = key(items[middle])
        if (not wanted < rank) if is_right else rank < wanted:
            low = middle + 1
        else:
            high = middle
    return low


def add_each(source: Any, target: Any, add: Any) -> None:
    for item in source:
        add(target, item)


def fill(source: Any, target: Any, add: Any) -> Any:
    for item in source:
        add(target, item)
    return target


def call_on_items(source: Any, function: Any) -> Any:
    items = []
    for item in source:
        items.append(item)
    return function(*items)


def find_truth(source: Any, wanted: bool) -> bool:
    for item in source:
        if (not item) is not wanted:
            return wanted
    return not wanted


def find_item(source: Any, wanted: Any, is_negated: bool) -> bool:
    for item in source:
        if item is wanted or item == wanted:
            return not is_negated
    return is_negated


def count_item(counts: Any, item: Any) -> None:
    COUNT_ELEMENTS(counts, (item,))


def add_pairs(source: Any, target: Any, result: Any) -> Any:
    index = 0
    for item in source:
        if type(item) is not tuple:
            item = _as_list(item)
        if item is None or len(item) != 2:
            raise dict([(0, 0)] * index + [item])  # type: ignore[misc]
        target[item[0]] = item[1]
        index += 1  # noqa: SIM113 (`enumerate` would need one more inlined frame.)
    return result


def _as_list(item: Any) -> list[Any] | None:
    try:
        return list(item)
    except TypeError:
        return None


def unpack(source: Any, count: int) -> list[Any]:
    """It takes no more items than the instruction would."""
    items = []
    for item in source:
        items.append(item)
        if len(items) > count:
            break
    if len(items) != count:
        code = stub("UNPACK_SEQUENCE", count, 1, count).replace(co_argcount=1)
        raise FunctionType(code, {})(iter(items))
    return items


def substitute(pattern: Any, function: Any, text: str) -> str:
    if pattern.search(text) is None:  # An iterator takes longer to make.
        return text
    parts, rest = [], 0
    for match in pattern.finditer(text):
        start, end = match.span()
        if rest < start:
            parts.append(text[rest:start])
        if (part := function(match)) is not None:
            parts.append(part)
        rest = end
    if rest < len(text):
        parts.append(text[rest:])
    return "".join(parts)


def next_indexed(iterator: Any, source: Any, index: int) -> Any:
    try:
        item = source[index]
    except (IndexError, StopIteration):
        end_indexing(iterator)
        return ENDED
    take_number(iterator)
    return item


class _Given:
    __slots__ = ("iterator",)
    iterator: Any

    def __iter__(self) -> Any:
        return self.iterator


def as_given(iterator: Any, _: Any = None) -> Any:
    """`iter` gives this very iterator for the result, without asking it."""
    given = _Given()
    given.iterator = iterator
    return given


def over_one(builtin: Any, source: Any) -> Any:
    return builtin(as_given(iter(source)))


def over_two(builtin: Any, first: Any, second: Any) -> Any:
    return builtin(as_given(iter(first)), as_given(iter(second)))


def over_three(builtin: Any, first: Any, second: Any, third: Any) -> Any:
    return builtin(as_given(iter(first)), as_given(iter(second)), as_given(iter(third)))


def number_from(builtin: Any, start: int, source: Any) -> Any:
    return builtin(as_given(iter(source)), start)


def map_one(builtin: Any, function: Any, source: Any) -> Any:
    return builtin(function, as_given(iter(source)))


def map_two(builtin: Any, function: Any, first: Any, second: Any) -> Any:
    return builtin(function, as_given(iter(first)), as_given(iter(second)))


def copy_sized(source: Any, asks_before: bool, asks_after: bool) -> list[Any]:
    items = []
    if asks_before:
        _ask_length(source)
    for item in as_given(iter(source), _ask_length(source) if asks_after else None):
        items.append(item)
    return items


def _ask_length(source: Any) -> Any:
    try:
        size = len(source)
    except TypeError:
        return None
    return len([None] * size) if size > 2**28 else None  # The builtin would reserve that much.


def keep_true(item: Any) -> Any:
    if item:
        return item
    return SKIPPED


def keep_if(function: Any, item: Any) -> Any:
    if function(item):
        return item
    return SKIPPED


def keep_unless(function: Any, item: Any) -> Any:
    if function(item):
        return SKIPPED
    return item


def hash_key(key: Any) -> int:
    return hash(key)


def are_equal(one: Any, other: Any) -> int:
    return 1 if one == other else 0


def is_less(one: Any, other: Any) -> int:
    return 1 if one < other else 0


def get_item(owner: Any, index: Any) -> Any:
    return owner[index]


def get_two(owner: Any, first: Any, second: Any) -> Any:
    return owner[first], owner[second]


def get_three(owner: Any, first: Any, second: Any, third: Any) -> Any:
    return owner[first], owner[second], owner[third]


def get_named(owner: Any, name: str) -> Any:
    return getattr(owner, name)


def get_or_make(table: Any, key: Any, factory: Any, is_found: bool, found: Any) -> Any:
    if is_found:
        return found
    value = factory()
    if _KEEPS_FIRST:
        return dict.setdefault(table, key, value)
    table[key] = value
    return value


def get_or_ask(table: Any, key: Any, missing: Any, is_found: bool, found: Any) -> Any:
    return found if is_found else missing(table, key)


def get_or_compute(
    get: Any, descriptor: Any, owner: Any, cls: type, is_found: bool, found: Any
) -> Any:
    return found if is_found else get(descriptor, owner, cls)


def call_cached(
    wrapper: Any, cache: Any, function: Any, key: Any, given: Any, is_found: bool, found: Any
) -> Any:
    if is_found:
        count_cached_call(wrapper, True)
        return found
    count_cached_call(wrapper, False)
    result = cache[key] = function(*given)
    return result


def call_bounded(wrapper: Any, function: Any, key: Any, given: Any) -> Any:
    found = recall_result(wrapper, key, SKIPPED)
    if found is not SKIPPED:
        return found
    result = function(*given)
    keep_result(wrapper, key, result)
    return result


hide_functions(globals())
# Under this name, the argument is moved as a comprehension's iterator is, and may stay virtual.
for _function in (
    find_extreme,
    find_first,
    find_item,
    accumulate,
    reduce,
    sort_copy,
    add_each,
    fill,
    call_on_items,
    add_pairs,
    unpack,
):
    _code = _function.__code__
    _function.__code__ = _code.replace(co_varnames=(".0", *_code.co_varnames[1:]))
