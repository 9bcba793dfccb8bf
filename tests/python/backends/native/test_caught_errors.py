"""A handler that uses its error gets the object, and the traceback only if that could be seen."""

import traceback
import weakref

import pytest
from native_checks import assert_agrees, assert_typed, profiled

NUMBERS = [n * n % 23 for n in range(30)]
TABLE = {n: n for n in range(0, 23, 2)}


class CodedError(Exception):
    def __init__(self, code):
        super().__init__(f"code {code}")
        self.code = code


class WordyError(Exception):
    def __str__(self):
        return f"wordy {self.args[0]}"


def plain(n):
    if n % 2:
        raise ValueError("odd", n)


def coded(n):
    if n % 2:
        raise CodedError(n)


def wordy(n):
    if n % 2:
        raise WordyError(n)


def missing(n):
    return TABLE[n]


def no_numeral(n):
    return int("x" if n % 2 else "1")


FAILING = [plain, coded, wordy, missing, no_numeral]


def _first_argument(error):
    return error.args[0]


def _lines(error):
    return [(each.name, each.lineno) for each in traceback.extract_tb(error.__traceback__)]


def collecting(fail, use):
    def run(items):
        out = []
        for item in items:
            try:
                fail(item)
            except Exception as error:
                out.append(use(error))
        return out

    return run


@pytest.mark.parametrize("fail", FAILING)
def test_its_text_its_class_and_its_arguments_are_typed(fail):
    def use(error):
        texts = str(error), repr(error), f"{type(error).__name__}: {error} {error!r}"
        return texts, "%s" % (error,), isinstance(error, KeyError), _first_argument(error)  # noqa: UP031

    assert_typed(collecting(fail, use), NUMBERS)


@pytest.mark.parametrize("fail", FAILING)
@pytest.mark.parametrize(
    "keep", [lambda error: error, lambda error: [error], lambda error: error.__traceback__]
)
def test_one_that_is_kept_has_its_traceback(fail, keep):
    def tracebacks(items):
        kept = [each[0] if type(each) is list else each for each in run(items)]
        found = (getattr(each, "__traceback__", each) for each in kept)
        return [[line for _, line in traceback.walk_tb(each)] for each in found]

    run = collecting(fail, keep)
    assert all(assert_agrees(profiled(tracebacks, NUMBERS), NUMBERS))


def test_one_that_is_kept_only_now_and_then_has_its_traceback():
    def run(items, wanted):
        kept, last = [], None
        for item in items:
            try:
                coded(item)
            except CodedError as error:
                if error.code == wanted:
                    kept.append(error)
                elif error.code == wanted + 2:
                    last = error
        return [_lines(each) for each in (*kept, last) if each]

    assert len(assert_agrees(profiled(run, NUMBERS * 9, 1), list(range(9)), 1)) == 2


def test_its_context_is_what_was_being_handled():
    run = profiled(collecting(plain, lambda error: repr(error.__context__)), NUMBERS)
    try:
        raise OSError("outer")
    except OSError:
        assert assert_agrees(run, [1]) == ["OSError('outer')"]


def test_it_dies_with_its_handler():
    run = collecting(coded, weakref.ref)
    assert set(assert_agrees(profiled(lambda: [each() for each in run(NUMBERS)]))) == {None}


def test_an_argument_or_a_class_may_come_to_have_a_text_of_its_own(monkeypatch):
    class Loud:
        def __repr__(self):
            return "loud"

    def fail(item):
        raise CodedError(1) if item is None else ValueError(item or loud)

    loud = Loud()
    fast = profiled(collecting(fail, lambda error: f"{error} {error!r}"), [1, None] * 9)
    assert assert_agrees(fast, [0]) == ["loud ValueError(loud)"]
    monkeypatch.setattr(CodedError, "__format__", lambda *_: "formatted", raising=False)
    assert assert_agrees(fast, [None]) == ["formatted CodedError('code 1')"]
    monkeypatch.setattr(CodedError, "__repr__", lambda _: "shown", raising=False)
    assert assert_agrees(fast, [None]) == ["formatted shown"]
