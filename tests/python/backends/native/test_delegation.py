"""A generator with `yield from` is compiled, and takes `send`, `throw` and `close` as before."""

import traceback

import pytest
from native_checks import assert_agrees, assert_exits_agree, assert_stays_compiled, profiled

from pyhook.backends.native.frontend import script


@pytest.fixture(autouse=True, scope="module")
def short_generators_too():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(script, "SHORT_GENERATOR", 0)
        yield


def pieces(text, log):
    try:
        for letter in text:
            log.append((yield letter))
    except KeyError:
        yield "caught"
    finally:
        log.append("closed")
    return len(text)


def words(texts, log):
    total = 0
    for text in texts:
        total += yield from pieces(text, log)
        yield from (total, -total)
        try:
            len(text) < 3 or int(text)
        except ValueError:
            yield from pieces("!", log)
    return total


def sentences(rows, log):
    for row in rows:
        log.append((yield from words(row, log)))


ROWS = [["ab", "", "c"], [], ["de"]]
WITH_HANDLER = [["ab", "", "cde"], [], ["f"]]


def listed(rows):
    log = []
    return [repr(each) for each in sentences(rows, log)], log


def driven(rows, moment, action):
    log, seen = [], []
    generator = sentences(rows, log)
    try:
        for count in range(40):
            if count != moment:
                seen.append(next(generator))
            elif action == "send":
                seen.append(generator.send(7))
            elif action == "close":
                generator.close()
            else:
                seen.append(generator.throw(action))
            seen.append(type(generator.gi_yieldfrom).__name__)
    except Exception as error:
        places = [(x.name, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        seen += [repr(error), repr(error.__context__), places]
    return seen, log


def test_items_and_results_pass_through():
    assert_stays_compiled(profiled(listed, ROWS), ROWS)
    assert_exits_agree(listed, ROWS, tracked=(ROWS, ROWS[0]))


@pytest.fixture(scope="module")
def fast_driven():
    return profiled(driven, WITH_HANDLER, 3, "send")


@pytest.mark.parametrize("action", ["send", "close", KeyError, IndexError, StopIteration])
def test_each_moment_of_each_action(action, fast_driven):
    for moment in range(20):
        arguments = WITH_HANDLER, moment, action
        assert fast_driven(*arguments) == driven(*arguments), moment


async def _coroutine():
    pass


def test_a_delegate_that_is_not_iterable_raises():
    def delegate(source):
        yield 1
        yield from source

    def consume(make):
        source = make()
        try:
            return [-each for each in delegate(source)]
        finally:
            getattr(source, "close", int)()

    fast = profiled(consume, lambda: [2, 3])
    for make in int, _coroutine:
        assert type(assert_agrees(fast, make)) is TypeError


def test_a_running_generator_shows_no_delegate():
    def watch():
        def inner():
            for _ in range(3):
                yield outer.gi_yieldfrom
                with pytest.raises(ValueError, match="already executing"):
                    outer.close()

        def delegate():
            yield from inner()
            yield from map(print, "ab")

        outer = delegate()
        return [outer.send(None) for _ in range(5)], type(outer.gi_yieldfrom)

    assert assert_agrees(profiled(watch)) == ([None] * 5, map)
