"""`datetime` and `decimal`, whose C code is called with no frames."""

import decimal
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal

import numpy as np
import pytest
from native_checks import assert_agrees, assert_typed, profiled


class Zone(tzinfo):
    asked = 0

    def utcoffset(self, _):
        Zone.asked += 1
        return timedelta(hours=1)


def schedule(start, count):
    days, last = {}, start
    for i in range(count):
        moment = start + timedelta(days=i, hours=1.5) * 2
        days[moment.date()] = moment.weekday(), (moment - last).total_seconds(), last < moment
        last = moment.replace(minute=i)
    return days, date(2020, 1, count).toordinal(), last.year


def interest(amount, rate):
    for _ in range(5):
        amount += (amount * rate / 12).quantize(Decimal("0.01"))
    return str(amount), float(-amount), amount > 100


def test_dates():
    fast = assert_typed(schedule, datetime(2020, 2, 27), 5)
    for start in datetime(9999, 12, 30), datetime(2020, 1, 1, tzinfo=UTC), date(2020, 1, 1):
        assert_agrees(fast, start, 5, is_exact=True)
    assert_agrees(fast, datetime(2020, 1, 1), 40)


@pytest.mark.parametrize("name", ["days", "seconds", "microseconds", "milliseconds", "weeks"])
def test_a_duration_of_ints(name):
    def run(count):
        made = timedelta(**{name: count}), timedelta(count, 5, minutes=-count)
        return made, [(each.total_seconds(), hash(each)) for each in made]

    fast = profiled(eval(f"lambda n: timedelta({name}=n).total_seconds()"), 3)
    whole = profiled(run, 3)
    for count in 0, -1, 86_400, -(10**6), 10**9, 2**53 + 1, -(2**63), 2**70, True, 1.5, np.int64(2):
        assert_agrees(fast, count, is_exact=True)
        assert_agrees(whole, count, is_exact=True)
    assert_typed(fast.__wrapped__, 3)


def test_a_zone_in_python_is_asked_as_often():
    fast, counts = (
        profiled(lambda x, y: [x - y for _ in "a"], datetime(2020, 2, 2), datetime(2020, 1, 1)),
        [],
    )
    for function in fast, fast.__wrapped__:
        Zone.asked = 0
        function(datetime(2020, 1, 1, tzinfo=Zone()), datetime(2020, 1, 1, tzinfo=UTC))
        counts.append(Zone.asked)
    assert counts == [1, 1]


def test_decimals_follow_the_context():
    fast = assert_typed(interest, Decimal(100), Decimal("0.07"))
    with decimal.localcontext(prec=5, rounding=decimal.ROUND_UP) as context:
        assert_agrees(fast, Decimal(100), Decimal("0.07"), is_exact=True)
        context.clear_flags()
        fast(Decimal(100), Decimal("0.07"))
        assert context.flags[decimal.Inexact]
        context.traps[decimal.Inexact] = True
        with pytest.raises(decimal.Inexact):
            fast(Decimal(100), Decimal("0.07"))
    assert_agrees(fast, Decimal(100), 0.07)


@pytest.mark.parametrize(
    "formula",
    [
        "min(x, y)",
        "max(x, 3)",
        "round(x, 2)",
        "f'{x!s}'",
        "f'{x}'",
        "f'{x:>9,.2f}'",
        "format(x, '%')",
    ],
)
def test_builtins_on_a_decimal(formula):
    function = eval(f"lambda x, y: [{formula} for _ in 'ab']")
    fast = assert_typed(function, Decimal("1234.565"), Decimal(7))
    for x in *map(Decimal, ["-0", "7.0", "1e40", "Infinity"]), 2.5, "text", None:
        assert_agrees(fast, x, Decimal(7), is_exact=True)
    with decimal.localcontext(rounding=decimal.ROUND_DOWN, capitals=0):
        assert_agrees(fast, Decimal("1.239e-9"), Decimal(7), is_exact=True)
