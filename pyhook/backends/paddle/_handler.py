"""The frame hook, made to pass over the library code that SOT never starts from."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyhook._enabling import Handler
from pyhook._held import Held
from pyhook._site import Site

from ._layers import starts_translation

if TYPE_CHECKING:
    from types import CodeType

    from pyhook import _core
    from pyhook._entry import Compiler
    from pyhook._options import Options


class UserCodeHandler(Handler):
    def __init__(self, compiler: Compiler, options: Options, parent: Site | None = None) -> None:
        super().__init__(compiler, options, parent=parent)
        self._passed_over: dict[int, CodeType] = {}  # by identity, since copies of code are equal

    def pass_over(self, code: CodeType) -> None:
        self._passed_over[id(code)] = code

    def make_cache(self, code: CodeType) -> _core.Box | None:
        if starts_translation(code) and id(code) not in self._passed_over:
            return super().make_cache(code)
        # With no parent, Paddle's own calls are not counted as the program's fallbacks.
        site = Site(self.options)
        cache = site.cache_for(code)
        reason = "SOT does not start from library code"
        site.keep(Held([], None, kind="skipped", reason=reason), code)
        return cache
