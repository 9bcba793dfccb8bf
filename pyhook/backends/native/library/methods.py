"""Methods of instances, of classes and of `super`, which are found at compile time."""

from __future__ import annotations

import types
from typing import Any

from pyhook.compiler import class_lookup, unwrap

from .._runtime import OFFSETS
from ..frontend.steps import CALLABLE_FIRST
from ..ir.graph import STRUCTURE, named
from ..specialise import classes
from ..specialise.builder import Builder, Unsupported, class_guess
from ..specialise.guesses import ITEMS, distinct, guess_of, is_mutable
from ..specialise.registry import function, instruction
from ..specialise.values import (
    NULL,
    Boxed,
    Value,
    Virtual,
    guesses_for,
    has_iterator,
    is_virtual,
    sole_guess,
)
from . import derived, inherited, owners

_METHOD_DESCRIPTOR = 1 << 17
_BUILTIN_NEW = [class_lookup(each, "__new__") for each in (object, tuple, str, int, float)]
Method = tuple[Value, Value]  # the callable, and its first argument or NULL


def call_slots(callee: Value, first: Value = NULL) -> list[Value]:
    return [callee, first] if CALLABLE_FIRST or first is not NULL else [NULL, callee]


def _takes_owner(found: Any) -> bool:
    """Whether binding it does no more than put the owner first among the arguments."""
    return bool(type(found).__flags__ & _METHOD_DESCRIPTOR)


def _is_wrapper(found: Any) -> bool:
    return type(found) is staticmethod or type(found) is classmethod


def _bound(b: Builder, found: Any, owner: Value, cls: type) -> Method | None:
    if type(found) is staticmethod:
        return owners.function_in(b, found), NULL
    if type(found) is classmethod and _takes_owner(found.__func__):
        return owners.function_in(b, found), b.constant(cls)
    return (b.constant(found), owner) if _takes_owner(found) else None


def _of_class(b: Builder, owner: Value, name: str) -> Method | None:
    guess = sole_guess(owner)
    if type(owner) is not Boxed or guess is None or not issubclass(guess.cls, type):
        return None
    cls = b.identify(owner)
    if not classes.inherits(b, guess.cls, type, "__getattribute__", name):
        return None
    if is_mutable(guess.cls):
        b.narrow(owner, guess.cls)
    found = class_lookup(cls, name)
    if owners.has_special(class_lookup(type, name), "__set__"):
        return None
    is_method = _is_wrapper(found) or _takes_owner(found)
    return _bound(b, classes.lookup(b, cls, name), NULL, cls) if is_method else None


def _for_class(b: Builder, held: Any, cls: Value) -> Method | None:
    """What `super` has found in a class method, or in `__new__`."""
    if any(held is each for each in _BUILTIN_NEW):
        return b.constant(held), NULL
    if type(held) is classmethod:
        return (owners.function_in(b, held), cls) if _takes_owner(held.__func__) else None
    return (owners.function_in(b, held), NULL) if type(held) is staticmethod else None


def _of_super(b: Builder, proxy: Value, name: str) -> Method | None:
    after, instance = proxy.children()
    guesses = owners.guesses(instance)
    assert type(after) is Boxed and type(proxy) is Virtual
    if type(instance) is Boxed and issubclass(type(instance.constant), type):
        held = classes.lookup_after(b, instance.constant, after.constant, name)
        return _for_class(b, held, instance)
    if type(instance) is Boxed and proxy.detail is type:
        held = inherited.lookup_after(b, instance.pointer, after.constant, name)
        return _for_class(b, held, instance)
    if type(instance) is Boxed and not guesses:
        held = inherited.lookup_after(b, b.type_of(instance.pointer, True), after.constant, name)
        return (b.constant(held), instance) if _takes_owner(held) else None
    found = [classes.lookup_after(b, each.cls, after.constant, name) for each in guesses]
    if not owners.are_one(found) or name == "__class__":
        return None
    owners.check_class(b, instance)
    is_one_class = len(guesses) == 1 or type(found[0]) is not classmethod
    return _bound(b, found[0], instance, guesses[0].cls) if is_one_class else None


def _of_instance(b: Builder, owner: Value, name: str) -> Method | None:
    if type(owner) is Virtual and owner.kind == "instance" and name in owner.detail.names:
        return None
    guesses, held = owners.guesses(owner), owners.held(owner, name)
    if len(guesses) == 1 and _is_wrapper(held[0]):
        owners.check_class(b, owner)
        return _bound(b, owners.descriptors(b, owner, name)[0], owner, guesses[0].cls)
    if not all(map(_takes_owner, held)) or any(each.part(name) for each in guesses):
        return None
    methods = owners.descriptors(b, owner, name)
    if owners.are_one(methods):
        return b.constant(methods[0]), owner
    assert type(owner) is Boxed
    chosen = owners.by_class(b, owner, list(map(b.object, methods)))
    return Boxed(chosen, distinct(map(guess_of, methods)), is_safe=True), owner


def _find(b: Builder, owner: Value, name: str) -> Method | None:
    if is_virtual(owner, "super"):
        return _of_super(b, owner, name)
    guesses = owners.guesses(owner)
    if not guesses or any(issubclass(each.cls, (type, types.ModuleType)) for each in guesses):
        return _of_class(b, owner, name)
    return _of_instance(b, owner, name)


def _as_object(method: Method | None) -> Value | None:
    """The bound method, which is allocated only if it escapes."""
    if method is None or method[1] is NULL:
        return method and method[0]
    callee, first = method
    known = getattr(callee, "constant", None)
    builtin = known if type(known) in inherited.BUILTIN_METHODS else None
    if builtin:
        # An exit could not bind one that a class has taken from an unrelated builtin.
        owning = builtin.__objclass__
        is_bound = all(classes.derives(each.cls, owning) for each in guesses_for(first))
    else:
        is_decorated = unwrap(known) is not known
        is_bound = is_decorated or all(
            each.cls is types.FunctionType for each in guesses_for(callee)
        )
    if not is_bound or has_iterator(first):
        return None
    return Virtual("method", callee, first, detail=builtin)


def bind_by_wrapper(b: Builder, wrapper: Boxed, owner: Value) -> Value | None:
    """Such as `object.__setattr__.__get__(self)`, by which attrs fills a frozen instance."""
    (guess,) = owners.guesses(wrapper)
    methods = [each.example for each in guess.part("__self__")]
    if guess.detail != "__get__" or list(map(type, methods)) != [types.WrapperDescriptorType]:
        return None
    pointer = b.narrow(wrapper, types.MethodWrapperType)
    wanted = class_lookup(types.WrapperDescriptorType, "__get__"), methods[0]
    fields = (b.load("ptr", pointer, OFFSETS["object.end"] + 8 * place) for place in range(2))
    are_same = (b.binary("icmp eq", x, b.object(y)) for x, y in zip(fields, wanted, strict=True))
    b.check(b.all(*are_same), "type", wrapper)
    if not owners.guesses(owner) or len(owners.guesses(owner)) < len(guesses_for(owner)):
        return None
    owners.check_class(b, owner)
    return _as_object((b.constant(methods[0]), owner))


@instruction("LOAD_METHOD")
def _method(b: Builder, owner: Value) -> list[Value] | None:
    found = _find(b, owner, b.step.value)
    return found and call_slots(*found)


@instruction("LOAD_METHOD")
def _method_of_any_class(b: Builder, owner: Value) -> list[Value] | None:
    found = inherited.method(b, owner, b.step.value)
    return call_slots(found, owner) if found else None


@instruction("LOAD_ATTR")
def _bound_method(b: Builder, owner: Value) -> Value | None:
    return _as_object(_find(b, owner, b.step.value))


def _special_method(b: Builder, owner: Value, name: str) -> Value:
    found = [classes.lookup(b, each.cls, name) for each in owners.guesses(owner)]
    if not owners.are_one(found) or type(found[0]) is not types.FunctionType:
        raise Unsupported
    owners.check_class(b, owner)
    return Virtual("method", b.constant(found[0]), owner)


@instruction("LOAD_SPECIAL")
def _load_special(b: Builder, owner: Value) -> Value:
    return _special_method(b, owner, b.step.value)


@instruction("BIND_MANAGER")
def _bind_manager(b: Builder, owner: Value) -> list[Value]:
    return [_special_method(b, owner, name) for name in ("__exit__", "__enter__")]


def _implicit_arguments(b: Builder) -> tuple[Value, ...]:
    """Those of `super()`: the class in the method's cell, and the first parameter."""
    frame, code = b.frame, b.frame.script.code
    if not code.co_argcount or "__class__" not in code.co_freevars or frame.script.is_fold:
        return ()
    place = frame.script.variables - len(code.co_freevars) + code.co_freevars.index("__class__")
    cell, guess = frame.slots[place], sole_guess(frame.slots[place])
    if type(cell) is not Boxed or guess is None or code.co_varnames[0] in code.co_cellvars:
        return ()
    pointer = b.narrow(cell, types.CellType)
    contents = b.load("ptr", pointer, "cell.contents", STRUCTURE | named(""))
    first, seen = frame.slots[0], frame.script.profile.get((-1, 0), ())
    if type(first) is Boxed and not first.guesses:
        first.samples = first.samples or seen
    return Boxed(b.present(contents), guess.part(ITEMS)), first


@function(super)
def _super(b: Builder, *given: Value) -> Value | None:
    given = given or _implicit_arguments(b)
    if len(given) != 2 or type(given[0]) is not Boxed:
        return None
    after, instance = b.identify(given[0]), given[1]
    if type(instance) is Boxed and issubclass(class_guess(instance) or object, type):
        cls = b.identify(instance)
        is_own = is_mutable(cls) and classes.is_subclass(b, cls, after)
        return Virtual("super", b.constant(after), b.constant(cls)) if is_own else None
    if not issubclass(type(after), type):
        return None
    seen = [each.example for each in derived.seen(instance)]
    if seen and all(issubclass(type(x), type) and classes.derives(x, after) for x in seen):
        assert type(instance) is Boxed
        inherited.require_subclass(b, instance, after)
        return Virtual("super", b.constant(after), instance, detail=type)
    if type(instance) is Boxed and not instance.guesses and inherited.classes_of(instance):
        inherited.require_instance(b, instance, after)
        return Virtual("super", b.constant(after), instance)
    # A site that calls several methods gives each of them the guesses for all.
    guesses = tuple(each for each in owners.guesses(instance) if classes.derives(each.cls, after))
    if not guesses or any(issubclass(x.cls, type) or not is_mutable(x.cls) for x in guesses):
        return None
    for each in guesses:
        classes.is_subclass(b, each.cls, after)
    instance = instance.expecting(guesses) if type(instance) is Boxed else instance
    owners.check_class(b, instance)
    return Virtual("super", b.constant(after), instance)


@instruction("LOAD_SUPER_ATTR")
def _super_attribute(b: Builder, callee: Value, after: Value, instance: Value) -> Value | None:
    if type(callee) is not Boxed or b.identify(callee) is not super:
        return None
    proxy = _super(b, after, instance)
    return proxy and _as_object(_of_super(b, proxy, b.step.value))
