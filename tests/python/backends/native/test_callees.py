"""A callee gets the interpreter's arguments, frames and depth, stepped or compiled."""

import itertools
import sys
import traceback

import pytest
from native_checks import assert_agrees, assert_typed, profiled

TRACKED = object()
SIGNATURES = [
    "", "a", "a, b=2", "a, /, b=2, *, c=3", "*a", "a, *b, c", "**a", "a, /, **b",
    "a=1, *b, c=3, **d",
]  # fmt: skip
ARGUMENTS = [
    "", "n", "n, 5", "n, 5, 6", "a=n", "n, a=5", "n, b=5", "c=4, b=5, a=n", "n, c=4", "n, z=4",
    "*(n, 5)", "n, **{'c': 4}",
]  # fmt: skip
CALLEES = {
    "function": "def callee({signature}): return [{names}]",
    "method": "class C:\n def m(self, {signature}): return [{names}]\ncallee = C().m",
    "constructor": "class callee:\n def __init__(self, {signature}): self.a = [{names}]\n"
    " def __eq__(self, other): return self.a == other.a",
}


@pytest.mark.costly
@pytest.mark.parametrize("kind", CALLEES)
@pytest.mark.parametrize("signature", SIGNATURES)
def test_arguments_are_bound_or_refused_as_the_interpreter_does(signature, kind):
    names = ", ".join(filter(str.isalpha, signature))
    calls = [f" if k == {k}: return callee({each})" for k, each in enumerate(ARGUMENTS)]
    source = [CALLEES[kind].format(signature=signature, names=names), "def one(k, n):", *calls]
    source += [
        "def work(n):",
        " results = []",
        f" for k in range({len(calls)}):",
        "  try: results.append(one(k, n))",
        "  except TypeError as error: results.append(str(error))",
        " return results",
    ]
    namespace = {"__name__": __name__}
    exec("\n".join(source), namespace)
    assert_agrees(profiled(namespace["work"], 7), "other")


class Tree:
    def __init__(self, depth):
        self.payload = TRACKED
        self.left = Tree(depth - 1) if depth else None
        self.right = Tree(depth - 1) if depth else None

    def size(self):
        return 1 if self.left is None else 1 + self.left.size() + self.right.size()

    def mirrored(self):
        if self.left is not None:
            self.left, self.right = self.right.mirrored(), self.left.mirrored()
        return self


def test_recursive_constructors_and_methods():
    assert_typed(lambda depth: Tree(depth).mirrored().size(), 2, tracked=[TRACKED])


class Deep:
    def __init__(self, n):
        self.n = n

    def __add__(self, n):
        return self + (n - 1) if n else 1 // self.n

    def __getitem__(self, n):
        return self[n - 1] if n else 1 // self.n

    def __eq__(self, n):
        return self == n - 1 if n else 1 // self.n

    def __call__(self, n):
        return self(n - 1) if n else 1 // self.n

    def method(self, n):
        return self.method(n - 1) if n else 1 // self.n

    @property
    def down(self):
        self.left -= 1
        return self.down if self.left > 0 else 1 // self.n


class Nested:
    def __init__(self, n, by):
        self.value = Nested(n - 1, by).value if n else 1 // by


def _by_property(n, by):
    deep = Deep(by)
    deep.left = n
    return deep.down


WAYS = {
    "operator": lambda n, by: Deep(by) + n,
    "item": lambda n, by: Deep(by)[n],
    "comparison": lambda n, by: Deep(by) == n,
    "call": lambda n, by: Deep(by)(n),
    "method": lambda n, by: Deep(by).method(n),
    "property": _by_property,
    "constructor": lambda n, by: Nested(n, by).value,
}


@pytest.mark.parametrize("way", WAYS)
def test_recursion_goes_as_deep_as_the_interpreters_and_ends_in_its_error(way):
    function = WAYS[way]
    fast = profiled(function, 6, 1)

    def deepest(work):
        for n in itertools.count(sys.getrecursionlimit(), -1):
            try:
                return work(n, 1) and n
            except RecursionError:
                pass

    def far_too_deep(work):
        try:
            return work(20 * sys.getrecursionlimit(), 1)
        except RecursionError:
            return RecursionError

    # Some of CPython's specialised instructions pass the limit, which a method's call does not.
    by_method = deepest(WAYS["method"])
    assert deepest(fast) >= min(deepest(function), by_method) - 4 > 100
    assert far_too_deep(fast) in (RecursionError, far_too_deep(function))
    assert deepest(WAYS["method"]) == by_method


@pytest.mark.parametrize("way", WAYS)
def test_a_traceback_has_the_users_frames_and_no_others(way):
    def frames(function):
        with pytest.raises(ZeroDivisionError) as raised:
            function(3, 0)
        lines = [(x.name, x.lineno, x.colno) for x in traceback.extract_tb(raised.tb)[1:]]
        return lines, [frame.f_locals.get("n") for frame, _ in traceback.walk_tb(raised.tb)]

    assert frames(profiled(WAYS[way], 6, 1)) == frames(WAYS[way])


def test_a_special_method_finds_its_caller_one_frame_up():
    class Spy:
        def __init__(self):
            self.callers = [sys._getframe(1).f_code.co_name]

        def __add__(self, other):
            self.callers.append(sys._getframe(1).f_lineno)
            return NotImplemented

        def __len__(self):
            self.callers.append(sys._getframe().f_back.f_code.co_name)
            return 0

    class Other:
        def __radd__(self, spy):
            spy.callers.append(sys._getframe(1).f_lineno)
            return spy

    def work():
        spy = Spy() + Other()
        return len(spy), spy.callers

    assert assert_agrees(profiled(work))[1][::3] == ["work", "work"]


def test_an_instance_whose_constructor_raises_is_the_one_in_the_traceback():
    class Half:
        def __init__(self, n):
            self.before = n
            self.after = 1 // n

    fast = profiled(lambda n: Half(n).after, 1)
    with pytest.raises(ZeroDivisionError) as raised:
        fast(0)
    assert vars(raised.traceback[-1].locals["self"]) == {"before": 0}


def test_a_helper_that_is_called_natively_leaves_what_it_was_lent():
    class Cell:
        def __init__(self, value):
            self.value = value

    def swap(holder, cell, n):
        if n:
            return swap(holder, cell, n - 1)
        holder.value = Cell(cell.value + 0.5)
        return cell

    holder = Cell(None)

    def work(n):
        holder.value = Cell(1.0)
        first = holder.value
        for _ in range(n):
            last = swap(holder, holder.value, 2)
        return first.value, last.value, holder.value.value

    assert_typed(work, 3, tracked=[holder])
