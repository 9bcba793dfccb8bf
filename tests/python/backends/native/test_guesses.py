"""What the compiler learns from a live value."""

from collections import deque

import pytest
from core_checks import while_resizing

from pyhook.backends.native.specialise.guesses import ITEMS, VALUES, guess_of


@pytest.mark.parametrize(
    ("container", "grow", "key", "expected"),
    [
        ({0: 0.5}, lambda table: table.setdefault(len(table), 0.5), VALUES, float),
        ({0: 0.5}, lambda table: table.setdefault(len(table), 0.5), ITEMS, int),
        ({0}, lambda found: found.add(len(found)), ITEMS, int),
        (deque([0]), lambda queue: queue.append(0), ITEMS, int),
    ],
)
def test_a_container_is_sampled_while_another_thread_grows_it(container, grow, key, expected):
    guess = guess_of(container)
    found = while_resizing(lambda: grow(container), lambda: guess.part(key))
    assert [each.cls for each in found] == [expected]
