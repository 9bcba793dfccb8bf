"""With inferred guards, no instance or closure is starved by the others' entries."""

from core_checks import only

import pyhook


def infer(frame):
    return pyhook.Entry(frame.f_code.replace())


def make_class():
    class Scaler:
        def __init__(self, scale):
            self.scale = scale

        @pyhook.accelerate(backend=infer, max_entries=4)
        def apply(self, x):
            return self.scale * x

    return Scaler


def test_every_instance_gets_entries_and_they_go_with_it():
    cls = make_class()
    instances = [cls(n) for n in range(50)]
    for _ in range(2):
        assert [each.apply(2) for each in instances] == list(range(0, 100, 2))
    assert pyhook.stats(cls.apply) == (50, 50, 50, 0, 50)
    instances.clear()
    assert pyhook.stats(cls.apply).entries == 4


def test_one_instance_is_still_limited():
    cls = make_class()
    for count, instance in enumerate([cls(1), cls(2)], 1):
        assert [instance.apply(n) for n in range(9)] == [count * n for n in range(9)]
        assert pyhook.stats(cls.apply).entries == 4 * count


def test_short_lived_instances_do_not_compile_for_ever():
    cls = make_class()
    assert [cls(n).apply(1) for n in range(100)] == list(range(100))
    assert pyhook.stats(cls.apply).compiles <= 8


def test_every_closure_gets_entries_under_enable():
    closures = [(lambda scale: lambda x: scale * x)(n) for n in range(100)]
    with pyhook.enable(only(closures[0], infer)):
        results = [[each(1) for each in closures] for _ in range(2)]
    assert results == [list(range(100))] * 2
    assert pyhook.stats(closures[0]) == (100, 100, 100, 0, 100)
