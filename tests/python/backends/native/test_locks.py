import threading

import pytest
from native_checks import assert_agrees, assert_typed


@pytest.mark.parametrize("make", [threading.Lock, threading.RLock])
def test_a_lock_is_taken_in_place_and_waited_for(make):
    def count(items):
        total = 0
        for item in items:
            with lock:
                total += 8 // item
            lock.acquire()
            lock.release()
        return total

    lock, log = make(), []
    fast = assert_typed(count, [1, 2, 3] * 9)
    assert type(assert_agrees(fast, [1, 0])) is ZeroDivisionError
    waiter = threading.Thread(target=lambda: log.append(fast([1])))
    with lock:
        waiter.start()
        waiter.join(0.05)
        log.append("released")
    waiter.join()
    assert log == ["released", 8]
