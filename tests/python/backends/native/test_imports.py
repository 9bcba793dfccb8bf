"""An `import` inside a function is typed, and still sees each change that the interpreter would."""

import builtins
import importlib
import sys
import types

import pytest
from native_checks import assert_agrees, assert_typed, exits

FILES = {
    "__init__.py": "",
    "units.py": "SCALE = 3\ndef twice(x): return 2 * x",
    "inner/__init__.py": "",
    "inner/user.py": """
def plain(n):
    import shop.units
    return shop.units.twice(n)
def renamed(n):
    import shop.units as units
    return units.twice(n)
def member(n):
    from shop.units import SCALE, twice
    return twice(n) + SCALE - 3
def submodule(n):
    from shop import units
    return units.twice(n)
def relative(n):
    from ..units import twice
    return twice(n)
def sibling(n):
    from .. import units
    return units.twice(n)
""",
}
FORMS = ["plain", "renamed", "member", "submodule", "relative", "sibling"]


@pytest.fixture
def user(tmp_path, monkeypatch):
    (tmp_path / "shop/inner").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / "shop" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("shop.inner.user")
    for name in [each for each in sys.modules if each.partition(".")[0] == "shop"]:
        del sys.modules[name]


def _replace_module(patch):
    other = types.ModuleType("shop.units")
    vars(other).update(SCALE=3, twice=lambda x: -x)
    patch.setitem(sys.modules, "shop.units", other)
    patch.setattr(sys.modules["shop"], "units", other)


def _hook(patch):
    fake = types.SimpleNamespace(SCALE=3, twice=lambda x: -x)
    fake.units, original = fake, builtins.__import__

    def find(name, space=None, *rest):
        is_ours = space is not None and space.get("__name__") == "shop.inner.user"
        return fake if is_ours else original(name, space, *rest)

    patch.setattr(builtins, "__import__", find)


def _compute(patch):
    class Computed(types.ModuleType):
        twice = property(lambda _: lambda x: -x)

        def __getattr__(self, name):  # Without it, CPython 3.14's own warm code misses the change.
            raise AttributeError(name)

    patch.setattr(sys.modules["shop.units"], "__class__", Computed)


def _patch_member(patch):
    patch.setattr(sys.modules["shop.units"], "twice", lambda x: -x)


@pytest.mark.costly
@pytest.mark.parametrize("change", [_replace_module, _hook, _compute, _patch_member])
@pytest.mark.parametrize("form", FORMS)
def test_a_change_is_seen(user, form, change):
    fast = assert_typed(getattr(user, form), 4)
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        assert assert_agrees(fast, 4) == -4
    assert assert_agrees(fast, 4) == 8


@pytest.mark.parametrize("form", FORMS)
def test_a_module_that_was_dropped_is_imported_again(user, form):
    fast, first = assert_typed(getattr(user, form), 4), sys.modules["shop.units"]
    before = exits(fast)
    del sys.modules["shop.units"], sys.modules["shop"].units
    assert fast(4) == 8 and sys.modules["shop.units"] is not first and exits(fast) != before


def test_a_blocked_module_and_a_missing_name_raise(user, monkeypatch):
    fast = assert_typed(user.member, 4)
    monkeypatch.delattr(sys.modules["shop.units"], "SCALE")
    assert type(assert_agrees(fast, 4)) is ImportError
    monkeypatch.setitem(sys.modules, "shop.units", None)
    assert type(assert_agrees(fast, 4)) is ModuleNotFoundError


def test_a_module_is_asked_for_its_path(user):
    def ask(name):
        asked.append(name)
        raise AttributeError(name)

    fast, asked = assert_typed(user.member, 4), []
    sys.modules["shop.units"].__getattr__ = ask
    assert fast(4) == 8 and asked == ["__path__"]


def test_a_relative_import_follows_its_package(user):
    fast = assert_typed(user.relative, 4)
    user.__package__ = "shop"
    assert type(assert_agrees(fast, 4)) is ImportError
