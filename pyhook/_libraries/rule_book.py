"""Gathers inference's rules for the standard library, and for each tensor library in use."""

import functools
import importlib

from pyhook._inference.rule import RuleBook
from pyhook._inference.rules import builtins, containers, stdlib
from pyhook._libraries import loaded


def rule_book() -> RuleBook:
    return _rule_book(tuple(each.name for each in loaded()))


@functools.cache
def _rule_book(libraries: tuple[str, ...]) -> RuleBook:
    modules = [importlib.import_module(f"{__package__}.{name}.rules") for name in libraries]
    return RuleBook([module.RULES for module in (builtins, containers, stdlib, *modules)])
