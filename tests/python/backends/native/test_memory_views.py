"""Memory views of bytes are read, written and sliced in typed code."""

import array
import struct

import pytest
from native_checks import assert_agrees, assert_typed, exits


def _released(data):
    with memoryview(data) as view:
        return view


VIEWS = [
    memoryview,
    lambda data: memoryview(data)[2:],
    lambda data: memoryview(data)[:0],
    lambda data: memoryview(data)[::2],
    lambda data: memoryview(data)[::-1],
    lambda data: memoryview(data).toreadonly(),
    lambda data: memoryview(data).cast("b"),
    lambda data: memoryview(data).cast("H"),
    lambda data: memoryview(data).cast("B", (2, 4)),
    lambda data: memoryview(array.array("B", data)),
    _released,
]
DATA = b"\x01\x82\x03\xf4\x05\x06\x07\xff"


@pytest.mark.parametrize(
    "use",
    [
        "result = view[1], view[-1], len(view), not view",
        "result = bytes(view[1:3]), view[2:].tobytes(), view[:2] == b'\\x01\\x82', view.hex()",
        "result = int.from_bytes(view[:2], 'big'), struct.unpack_from('<H', view, 1)",
        "result = bytearray(1); result += view[:3]",
        "view[-2] = result = number",
        "view[:2] = result = view[1:3].tobytes()",
    ],
)
def test_each_use_is_typed_and_other_views_are_left_alone(use):
    space = {"struct": struct, "VIEWS": VIEWS}
    source = f"""def run(data, kind, number):
    view = VIEWS[kind](data) if kind else memoryview(data)
    {use}
    return result"""
    exec(source, space)
    fast = assert_typed(space["run"], bytearray(DATA), 0, 7)
    for number in 0, 255, 256, -1, True, 1.0:
        assert_agrees(fast, bytearray(DATA), 0, number, is_exact=True)
    for kind in range(len(VIEWS)):
        for cls in bytes, bytearray:
            assert_agrees(fast, cls(DATA), kind, 9, is_exact=True)


def test_a_view_sees_the_stores_into_its_bytearray_and_lets_go_of_it_on_time():
    def run(data):
        total = 0
        for index in range(8):
            view = memoryview(data)[1:]
            data[1] = index
            view[1] = view[0] + 1
            total += data[2]
            del view
            data.append(index)
        return total

    assert_typed(run, bytearray(DATA))


def test_a_view_that_is_released_between_calls_raises():
    views = [memoryview(DATA)]
    fast = assert_typed(lambda: views[0][1])
    before = exits(fast)
    views[0].release()
    assert type(assert_agrees(fast)) is ValueError and exits(fast) != before
