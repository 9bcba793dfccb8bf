"""The private names that pickles of decorated functions and models from pyhook 0.1.0 refer to."""

import sys
from typing import Any

from pyhook._diagnostics.counters import Stats as Stats
from pyhook._dispatch.decorator import accelerate


class Options(tuple[Any, ...]):
    def __new__(cls, *fields: object) -> "Options":
        return super().__new__(cls, fields)


class Recipe:
    _backend: Any
    _options: Options

    def __call__(self, fn: Any) -> Any:
        limit, fallback, strict = self._options[:3]
        return accelerate(
            fn, backend=self._backend, max_entries=limit, fallback=fallback, strict=strict
        )


for _name in ("_accelerate", "_options", "_stats"):
    sys.modules[f"pyhook.{_name}"] = sys.modules[__name__]
