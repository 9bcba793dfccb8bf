"""Numbers as text and as bytes, and the methods of strings that have routines of their own."""

import collections
import math
import random
import struct

import pytest
from native_checks import assert_agrees, assert_typed, profiled

INTS = [0, 1, -1, 9, -10, 255, 256, -(2**31), 2**40, 2**63 - 1, -(2**63), 2**63, 10**30, True]
FLOATS = [
    0.0, -0.0, 0.5, -0.004, 2.675, 1.005, 0.125, 1e-4, 9.999e-5, 1e14 + 0.5, 1e15, 1e16, 1e300,
    123456.0, -1.5, math.inf, math.nan, 5e-324,
]  # fmt: skip
TEXTS = [
    "",
    " ",
    "a",
    "Z",
    " a  B\tc\n",
    "\x1c x\x1f",
    "a,,b,",
    "12",
    "É é",
    "\u017f\u0663",
    "@[`{",
]
PAIR, WIDE = struct.Struct(">Hi"), struct.Struct("<2bQ")
TABLE = {ord("a"): "b", ord("B"): None, ord(","): 59, ord("Z"): "zz"}


def function_of(expression):
    return eval(f"lambda x: ({expression})")


def check(expression, usual, values):
    fast = assert_typed(function_of(expression), usual)
    for value in values:
        assert_agrees(fast, value, is_exact=True)


def random_floats():
    draw = random.Random(1)
    return [
        round(draw.uniform(-9, 9), draw.randrange(6)) * 10 ** draw.randint(-5, 9)
        for _ in range(300)
    ]


@pytest.mark.parametrize(
    "expression",
    [
        "f'{x:08b} {x:x} {x:5d} {x:04X} {x:o}', format(x, '064b'), bin(x), oct(x), hex(x)",
        "'%d|%05d|%3x|%s' % (x, x, x, x), '<%d>' % x",
        "'{}{{{:03}}}'.format(x, x), '{1}:{0:x}:{n}'.format(x, 'a', n=x)",
    ],
)
def test_ints_as_text(expression):
    check(expression, 77, [*INTS, 1.5, "a"])


@pytest.mark.parametrize(
    "expression",
    [
        "str(x), repr(x), f'{x}', f'{x:.2f} {x:.0f} {x:09.3f} {x:12.1f}', '%.3f|%s' % (x, x)",
        "round(x, 2), round(x, 0), round(x, 7), x < float('inf')",
    ],
)
def test_floats_as_text(expression):
    check(expression, 1.25, [*random_floats(), *FLOATS, 3])


@pytest.mark.parametrize(
    "expression",
    ["'%d %d' % (x,)", "'%' % x", "'{0}{}'.format(x, x)", "'{a}'.format(x)", "'{'.format(x)",
     "'%%%d' % x", "'{0.real}{!r}'.format(x)", "'%.3d %-4d %+d' % (x, x, x)",
     "f'{x:#x} {x:,} {x:065b}'"],
)  # fmt: skip
def test_other_formats_are_cpythons(expression):
    assert_agrees(profiled(function_of(expression), 5), -12, is_exact=True)


@pytest.mark.parametrize(
    "expression",
    [
        "x.lower(), x.upper(), x.strip(), x.lstrip(' a'), x.rstrip(), x.strip('É'), x[::-1]",
        "x.split(), x.split(','), x.split('  '), list(x), sorted(x), x in ['a', 'Z', '12']",
        "x.isalpha(), x.isalnum(), x.isdigit(), x.isspace()",
        "'B\\t' in x, x.startswith((x[1:], 'a'))",
        "x.translate(TABLE)",
    ],
)
def test_methods_of_strings(expression):
    check(expression, "aB ,c", [*TEXTS, "x y" * 100, b"a"])


def test_digits_in_any_base():
    texts = [
        "0",
        "-11",
        "0b11",
        "0x1f",
        "1_0",
        " 1",
        "+1",
        "2",
        "",
        "1" * 63,
        "1" * 70,
        "-1" + "0" * 63,
    ]
    check("int(x, 2), int(x, 16) % 7", "101", texts)


@pytest.mark.parametrize(
    "expression",
    [
        "struct.pack('>H', x), struct.pack('<bi', x, x)",
        "PAIR.pack(x, -x), WIDE.pack(1, 2, x)",
        "x.to_bytes(2, 'little'), x.to_bytes(8, byteorder='big')",
    ],
)
def test_packing(expression):
    check(expression, 77, [*INTS, 127, 128, -128, -129, 65535, 65536])


@pytest.mark.parametrize(
    "expression",
    [
        "struct.unpack('>hI', x[:6]), PAIR.unpack(x[2:8]), struct.unpack('BB', x[:2])",
        "WIDE.unpack_from(x), struct.unpack_from('!q', x, 1), PAIR.unpack_from(x, len(x) - 8)",
        "int.from_bytes(x[:3], 'little'), int.from_bytes(x[:8], 'big')",
        "x[:2] + x[9:], x[1:] == x[:-1]",
    ],
)
def test_unpacking(expression):
    draw = random.Random(1)
    values = [draw.randbytes(draw.randrange(14)) for _ in range(100)]
    check(expression, bytes(range(12)), [bytes(range(12, 0, -1)), *values, bytearray(12), "a"])


@pytest.mark.parametrize("layout", ["Bi", "@hB", "<0i", "i0q", "l", "<H x", "<2", "<f", "<3s"])
def test_a_struct_of_another_layout(layout):
    def there_and_back(packer, x):
        return packer.unpack(packer.pack(x, x))

    fast = assert_typed(lambda layout="": there_and_back(PACKERS[layout], 7))
    try:
        PACKERS[layout] = struct.Struct(layout)
    except struct.error:
        PACKERS[layout] = None
    assert_agrees(fast, layout, is_exact=True)


PACKERS = {"": PAIR}


def test_a_format_with_names():
    def filled(tables):
        return ["%(count)d of %(name)s" % each for each in tables]  # noqa: UP031

    fast = assert_typed(filled, [{"count": i, "name": "x"} for i in range(20)])
    shown = type("Shown", (str,), {"__str__": lambda _: "shown"})
    for table in {"count": 1}, {"count": 1, "name": shown()}, collections.defaultdict(int):
        assert_agrees(fast, [table])
