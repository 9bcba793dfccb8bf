"""Generated functions that raise, pass on and catch errors as a way to jump."""

import os
import random
import sys
import textwrap
import traceback

import pytest
from native_checks import assert_agrees, assert_exits_agree, assert_typed, profiled

SEEDS = int(os.environ.get("PYHOOK_TEST_SEEDS", "8"))
NUMBERS = [n * n % 23 for n in range(24)]


class Label(BaseException):
    pass


class OtherError(ValueError):
    pass


class Box:
    def __init__(self, value):
        self.value = value


def _describe(error):
    if error is None:
        return None
    lines = [(x.name, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
    return type(error).__name__, error.args, lines, _describe(error.__context__)


def _look(log):
    """This needs frames, and sees what is being handled."""
    log.append((sys._getframe(1).f_lineno, _describe(sys.exception())))


def _fail(box):
    if box.value % 3 == 0:
        raise Label(box.value)
    return {0: 1, 1: 2}[box.value % 4]


def _sum_to(count):
    total = 0
    for each in range(count % 4):
        total += each
    return total


_CLASSES = ["Label", "OtherError", "KeyError", "ValueError", "(Label, KeyError)", "BaseException"]
_SIMPLE = [
    "total += 1",
    "total += _fail(Box(x + total))",
    "total += _sum_to(x)",
    "total += getattr(box, 'value' if x % 2 else 'other')",
    "total += sum([{0: 1, 1: 2}[i % 3] for i in (x, total)])",
    "if (x + total) % 2: raise Label()",
    "if (x + total) % 3: raise OtherError(x)",
    "if x % 5 == 0: raise KeyError",
    "if x % 4 == 0: _look(log)",
    "box = Box(total)",
    "log.append(box.value)",
]
_USES = [
    "if x % 3 == 0: log.append(error is sys.exception())",
    "log.append(f'{error} {error!r}')",
    "if x % 3 == 0: kept.append(error)",
    "kept[0] = error if x % 2 else None",
    "last = error if error.args else last",
    "log.append((error.__traceback__.tb_lineno, repr(error.__context__)))",
]


def _block(chance, depth, in_handler=False):
    count = chance.randint(1, 2)
    text = "\n".join(_statement(chance, depth, in_handler) for _ in range(count))
    return textwrap.indent(text, "    ")


def _handler(chance, depth):
    name = chance.choice(["", "", " as error"])
    use = f"    {chance.choice(_USES)}\n" * bool(name)
    return f"except {chance.choice(_CLASSES)}{name}:\n{use}{_block(chance, depth, True)}"


def _statement(chance, depth, in_handler):
    kind = chance.randrange(6) if depth else 0
    if kind < 2:
        return chance.choice(_SIMPLE + ["if x % 2: raise"] * in_handler)
    body = _block(chance, depth - 1, in_handler)
    if kind == 2:
        return f"for _ in range(x % 3):\n{body}"
    if kind == 3:  # What follows it can be reached only through its handler.
        turn = f"turn{depth}"
        loop = (
            f"{turn} = x\nwhile True:\n    if ({turn} := {turn} + 1) % 3 == 0: raise Label\n{body}"
        )
        return f"try:\n{textwrap.indent(loop, '    ')}\nexcept Label:\n    pass"
    handlers = [_handler(chance, depth - 1) for _ in range(chance.randrange(3))]
    if not handlers or chance.random() < 0.2:
        handlers.append(f"finally:\n{_block(chance, depth - 1)}")
    return "\n".join([f"try:\n{body}", *handlers])


def _generated(seed):
    chance = random.Random(seed)
    body = "\n".join(_block(chance, 3) for _ in range(2))
    source = f"""def run(items):
    total, log, box, kept, last = 0, [], Box(1), [None], None
    for x in items:
        try:
{textwrap.indent(body, "        ")}
        except BaseException:
            log.append(-1)
            if x == 99:
                _look(log)
    return total, log, list(map(_describe, [*kept, last]))"""
    space = dict(globals())
    exec(source, space)
    return space["run"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated(seed):
    run = _generated(seed)
    fast = profiled(run, NUMBERS)
    assert_agrees(fast, [99, *range(30), 99], is_exact=True)
    if seed % 5 == 0:
        assert_exits_agree(run, [99, 4, 7], fast=profiled(run, NUMBERS, forces_exits=True))


def jumps(items):
    total = 0
    for item in items:
        try:
            while True:
                item += 1
                if item % 4 == 0:
                    raise Label
        except Label:
            pass
        try:
            while True:
                try:
                    try:
                        total += _fail(Box(item))
                    finally:
                        item += 1
                except KeyError:
                    total += getattr(Box(item), "value")  # noqa: B009
        except Label:
            total += 1
    return total


def test_errors_that_pass_handlers_and_loops_behind_handlers_are_typed():
    assert_typed(jumps, NUMBERS)


def _field(record, name):
    try:
        return getattr(record, name)
    except AttributeError:
        return record[name]


def fields(records):
    return [_field(record, name) for record in records for name in ("value", "real")]


def test_getattr_that_fails_is_typed_and_sees_a_new_attribute():
    class Record(dict):
        pass

    records = [Record(value=1, real=2)] * 20
    fast = assert_typed(lambda: fields(records))
    records[0].value = 7
    assert assert_agrees(fast)[:2] == [7, 2]
    Record.__getattr__ = lambda _, name: name
    assert assert_agrees(fast)[:2] == [7, "real"]
