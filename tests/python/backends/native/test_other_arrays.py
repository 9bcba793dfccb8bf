"""Memory maps, and arrays of records, times and `complex64`."""

import itertools
import random

import numpy as np
import pytest
from native_checks import assert_exits_agree, assert_native, compiled, exits, outcome

import pyhook

BODY = [("id", "u1"), ("x", "f8"), ("speed", "f4"), ("seen", "M8[s]")]


def is_all_typed(fast):
    return pyhook.explain(fast).notes["generic operations"] == "none"


def agree(fast, *arguments):
    assert repr(outcome(fast, arguments)) == repr(outcome(fast.__wrapped__, arguments))


def _smooth(series, grid):
    total = 0.0
    for x in series:
        total += x
    for i in range(1, len(grid)):
        grid[i, grid.shape[1] - 1] += series[i] - series[i - 1]
    return total


def test_memory_maps(tmp_path, monkeypatch):
    series = np.memmap(tmp_path / "series", np.float32, "w+", shape=5)
    grid = np.memmap(tmp_path / "grid", np.float64, "w+", shape=(3, 2))
    series[:], fast = [1, 4, 9, 16, 25], compiled(_smooth)
    assert repr(fast(series, grid)) == repr(_smooth(series, grid))
    assert grid.tolist() == [[0, 0], [0, 6], [0, 10]]
    assert exits(fast) == "none" and is_all_typed(fast)
    assert_exits_agree(lambda s: [x + s[-1] for x in s], series[::2])
    with pytest.raises(ValueError, match="read-only"):
        fast(series, np.memmap(tmp_path / "grid", np.float64, "r", shape=(3, 2)))
    assert type(compiled(lambda a: a[1])(grid)) is np.memmap
    monkeypatch.setattr(np.memmap, "__getitem__", lambda _, key: 1.0 if key != 5 else [][0])
    assert fast(series, grid) == 5.0


def _advance(bodies, step):
    total = 0
    for i in range(len(bodies)):
        bodies[i]["x"] += bodies["speed"][i] * step
    for body in bodies:
        body["id"] = body["id"] // 2
        body["seen"] += np.timedelta64(1, "m")
        total += body["x"]
    return total, body, bodies["x"]


def bodies(dtype):
    made = np.zeros(3, dtype)
    for name in made.dtype.names:
        made[name] = np.array([3, 20, 100]).astype(made.dtype[name])
    return made


def test_records():
    fast = compiled(_advance)
    assert_native(fast, bodies(BODY), 0.5)
    assert is_all_typed(fast)
    swapped = [(name, ">f8" if name == "x" else kind) for name, kind in BODY]
    others = BODY, BODY[::-1], BODY[:3], swapped, [*BODY[:3], ("seen", "M8[h]")]
    for dtype in (*others, np.dtype(BODY, align=True)):
        agree(fast, bodies(dtype), 0.5)
    assert_exits_agree(_advance, bodies(BODY), 0.5)


def test_a_record_is_one_object_and_a_view():
    def keep(table, kept):
        row = same = table[1]
        kept.append(row)
        table.dtype.names = "id", "speed", "x", "seen"
        row["x"] = 7
        return same is kept[0], table[1]["x"], table["speed"][1]

    assert repr(compiled(keep)(bodies(BODY), [])) == repr(keep(bodies(BODY), []))


def _gaps(stamps, limit, out):
    count, last = 0, stamps[0]
    for i, stamp in enumerate(stamps):
        if stamp - last > limit and stamp >= last + limit:
            count += (stamp - last) / limit
        out[i], last = stamp - last, stamp
    return count, last


def test_times():
    def arguments(counts, unit, limit):
        return np.array(counts).astype(f"M8[{unit}]"), limit, np.zeros(len(counts), f"m8[{unit}]")

    fast, minute = compiled(_gaps), np.timedelta64(1, "m")
    assert_native(fast, *arguments([0, 50, 200], "s", minute))
    assert is_all_typed(fast)
    assert_exits_agree(_gaps, *arguments([0, 50, 200], "s", minute))
    rows = [0, 50, 200], [5, -(2**63), 9], [-(2**62), 2**62, 2**62 + 99]
    limits = [(1, "m"), (0, "s"), (1500, "ms"), (3, "10s"), (1, "M"), (2**60, "h"), ("NaT", "s")]
    for unit in ("s", "ns", "10s", "M"):
        fast = compiled(_gaps) if unit == "ns" else fast
        for counts, limit in itertools.product(rows[: 3 - (unit == "10s")], limits):
            agree(fast, *arguments(counts, unit, np.timedelta64(*limit)))


def _mix(signal, gain, out):
    for i in range(len(signal)):
        out[i] = signal[i] * gain + signal[-1] - abs(signal[i]) * signal[i].imag
    return -signal[0], signal[0] == gain


@pytest.mark.parametrize("gain", [0.3, 0.1 + 2j, np.complex64(0.1 + 2j), np.float64(0.3), 7])
def test_complex64(gain):
    fast, rng = compiled(_mix), random.Random(0)
    signal = np.array([1.1 + 2j, 0.3, -7.7j], np.complex64)
    assert_native(fast, signal, gain, signal)
    assert is_all_typed(fast)
    for turn in range(60):
        pool = [rng.gauss() for _ in range(9)] + [0.0, -0.0, 3e38, 1e-40, np.inf] * (turn > 40)
        signal = np.array(rng.choices(pool, k=6), np.float32).view(np.complex64).copy()
        agree(fast, signal, gain, signal)
    assert_exits_agree(_mix, np.array([1.1 + 2j], np.complex64), gain, np.zeros(1, complex))
