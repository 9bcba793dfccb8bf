"""Each check that a rule can make has words for the user."""

import ast
from pathlib import Path

from pyhook.backends.native import reasons
from pyhook.backends.native.ir.graph import Check

# Where each of these takes its reason.
PLACES = {"check": 1, "present": 1, "succeeded": 1, "exiting": 1, "leave": 0, "_leave": 0}


def named_reasons():
    for file in Path(reasons.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(call, ast.Call):
                place = PLACES.get(getattr(call.func, "attr", ""), len(call.args))
                named = [each.value for each in call.keywords if each.arg == "reason"]
                for given in [*call.args[place : place + 1], *named]:
                    parts = (each for each in ast.walk(given) if isinstance(each, ast.Constant))
                    yield from (each.value for each in parts if type(each.value) is str)


def test_no_reason_is_left_to_the_last_resort():
    found = set(named_reasons())
    vague = reasons.reason_for(Check(None, "unheard of"))
    assert len(found) > 50
    assert {each for each in found if reasons.reason_for(Check(None, each)) == vague} == set()
