"""One turn of each real iterator that takes its items from another, for a loop to compile in.

They change the real object as its own C code would, so either can make the next turn. Their frames
are hidden, and their loops take an iterator as it is, without asking it for one.
"""

from __future__ import annotations

import itertools
import sys
from typing import Any

from .._runtime import ENDED, field_is, get_count, get_field, set_count, set_field, take_number
from .stubs import hide_functions, omit_instruction

GROUP: Any = type(next(itertools.groupby("a"))[1])
_LARGEST = sys.maxsize


def next_mapped(source: Any, function: Any) -> Any:
    for item in source:
        return function(item)
    return ENDED


def next_kept(source: Any, function: Any, has_function: bool) -> Any:
    for item in source:
        if function(item) if has_function else item:
            return item
        del item
    return ENDED


def next_numbered(source: Any, numbering: Any) -> Any:
    for item in source:
        return take_number(numbering), item
    return ENDED


def next_pair(first: Any, second: Any) -> Any:
    for one in first:
        for other in second:
            return one, other
        break
    return ENDED


def next_chained(chain: Any) -> Any:
    """Its fields are the iterator over its iterables, and that over the present one."""
    while not field_is(chain, 0):
        if field_is(chain, 1):
            try:
                for iterable in get_field(chain, 0):
                    active = iter(iterable)  # In a variable, it is made real at once.
                    set_field(chain, 1, active)
                    del iterable, active
                    break
                else:
                    set_field(chain, 0)
                    break
            except BaseException:
                set_field(chain, 0)
                raise
        for item in get_field(chain, 1):
            return item
        set_field(chain, 1)
    return ENDED


def next_sliced(sliced: Any) -> Any:
    """Its fields are the source, the next position, the stop or -1, the step and the count."""
    if field_is(sliced, 0):
        return ENDED
    stop, is_wanted = get_count(sliced, 2), get_count(sliced, 4) >= get_count(sliced, 1)
    try:
        if not (is_wanted and 0 <= stop <= get_count(sliced, 4)):
            for item in get_field(sliced, 0):
                count = get_count(sliced, 4) + 1
                set_count(sliced, 4, count)
                if is_wanted:
                    last, step = get_count(sliced, 1), get_count(sliced, 3)
                    is_within = step <= (_LARGEST if stop < 0 else stop) - last
                    set_count(sliced, 1, last + step if is_within else stop)
                    return item
                del item
                is_wanted = count >= get_count(sliced, 1)
                if is_wanted and 0 <= stop <= count:
                    break
    except BaseException:
        set_field(sliced, 0)
        raise
    set_field(sliced, 0)
    return ENDED


def next_rejected(rejecting: Any) -> Any:
    """The fields of these four are the function, the source, and whether the run has ended."""
    function = get_field(rejecting, 0)
    for item in get_field(rejecting, 1):
        if not (item if function is None else function(item)):
            return item
        del item
    return ENDED


def next_spread(spreading: Any) -> Any:
    for items in get_field(spreading, 1):
        if type(items) is not tuple:
            items = tuple(items)
        return get_field(spreading, 0)(*items)
    return ENDED


def next_taken(taking: Any) -> Any:
    if get_count(taking, 2) != 1:
        for item in get_field(taking, 1):
            if get_field(taking, 0)(item):
                return item
            set_count(taking, 2, 1)
            break
    return ENDED


def next_undropped(dropping: Any) -> Any:
    for item in get_field(dropping, 1):
        if get_count(dropping, 2) == 1:
            return item
        if not get_field(dropping, 0)(item):
            set_count(dropping, 2, 1)
            return item
        del item
    return ENDED


def next_total(running: Any) -> Any:
    """Its fields are the total, the source, any function, and the initial value or None."""
    if not field_is(running, 3, None):
        set_field(running, 0, get_field(running, 3))
        set_field(running, 3, None)
        return get_field(running, 0)
    for item in get_field(running, 1):
        if field_is(running, 0):
            set_field(running, 0, item)
        elif field_is(running, 2):
            set_field(running, 0, get_field(running, 0) + item)
        else:
            set_field(running, 0, get_field(running, 2)(get_field(running, 0), item))
        return get_field(running, 0)
    return ENDED


def next_group(groups: Any) -> Any:
    """Its fields are the source, the function for keys, the key of the present group, the key and
    the item that were read last, and the address of that group.
    """
    set_count(groups, 5, 0)
    while field_is(groups, 3) or (not field_is(groups, 2) and _has_key(groups, groups, 2)):
        if not _read_item(groups):
            return ENDED
    key = get_field(groups, 3)
    set_field(groups, 2, key)
    return key, GROUP(groups, key)


def next_in_group(group: Any) -> Any:
    """Its fields are the `groupby` and the key."""
    groups = get_field(group, 0)
    if not field_is(groups, 5, group) or (field_is(groups, 4) and not _read_item(groups)):
        return ENDED
    if not _has_key(groups, group, 1) or field_is(groups, 4):
        return ENDED
    item = get_field(groups, 4)
    set_field(groups, 4)
    set_field(groups, 3)
    return item


def _has_key(groups: Any, owner: Any, index: int) -> Any:
    key = get_field(owner, index)
    return field_is(groups, 3, key) or key == get_field(groups, 3)


def _read_item(groups: Any) -> bool:
    for item in get_field(groups, 0):
        key = item if field_is(groups, 1, None) else get_field(groups, 1)(item)
        set_field(groups, 4, item)
        set_field(groups, 3, key)
        return True
    return False


ADAPTORS: dict[type, Any] = {
    itertools.chain: next_chained,
    itertools.islice: next_sliced,
    itertools.filterfalse: next_rejected,
    itertools.starmap: next_spread,
    itertools.takewhile: next_taken,
    itertools.dropwhile: next_undropped,
    itertools.accumulate: next_total,
    itertools.groupby: next_group,
    GROUP: next_in_group,
}
STAND_INS = {
    map: next_mapped,
    filter: next_kept,
    enumerate: next_numbered,
    zip: next_pair,
    **ADAPTORS,
}

hide_functions(globals())
for _function in *STAND_INS.values(), _read_item:
    omit_instruction(_function, "GET_ITER")
