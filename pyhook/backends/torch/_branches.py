"""What happens when the data of a call takes another path than an entry has assumed.

Guards cannot tell such calls apart. So the entry hands the call to a cache of its own, where it
hits or misses like any other call.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pyhook import Fallback, Frame
from pyhook import guards as g
from pyhook.backends._tracing.driver import FinalRefusal
from pyhook.backends._tracing.lifetime import Lifetime
from pyhook.backends.torch._assumptions import DEPENDS_ON_DATA, Assumption
from pyhook.backends.torch._runtime import OtherPath
from pyhook.compiler import Backend, FunctionCache, split_arguments

_MOST_PATHS = 6
_MOST_CACHES = 6


class Paths:
    """The paths that one function's traces have taken, in all of its caches."""

    def __init__(self) -> None:
        self._seen: set[tuple[Assumption, ...]] = set()
        self._caches = 0
        self._lifetime = Lifetime()
        self._where = ""

    def admit(self, path: Sequence[Assumption], *, may_wait: bool) -> list[g.GuardNode]:
        """Guards for an entry. A path is compiled at once only if it is likely to be common."""
        if not path:
            return []
        is_new, self._where = tuple(path) not in self._seen, self._where or path[0].where
        self._seen.add(tuple(path))
        if len(self._seen) > _MOST_PATHS:
            self._lifetime.end()
        if self._lifetime.has_ended:
            self._seen.clear()
            raise FinalRefusal(f"{DEPENDS_ON_DATA}{self._where}, and takes too many paths")
        is_likely = len(self._seen) == 1 and all(each.is_branch for each in path)
        if is_new and may_wait and not is_likely:
            reason = f"{DEPENDS_ON_DATA}{path[0].where}; a path is compiled when it is taken again"
            raise FinalRefusal(reason, retry=True)
        return [self._lifetime.guard("its few paths")]

    def allows_cache(self) -> bool:
        self._caches += 1
        if self._caches > _MOST_CACHES:
            self._lifetime.end()
        return self._caches <= _MOST_CACHES


class OtherPaths:
    """The caches below one cache: one for each assumption that can be the first to fail."""

    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self._caches: dict[int | None, Callable[..., Any]] = {}

    def caller(self, frame: Frame, make_backend: Callable[[], Backend]) -> Callable[..., Any]:
        """It takes what ended the compiled code, and gives what takes a target's arguments."""
        cache, function, code = FunctionCache(frame), frame.function, frame.f_code

        def find(error: Exception) -> Callable[..., Any]:
            # After a wrong assumption, any operation may raise.
            key = error.index if isinstance(error, OtherPath) else None
            if key not in self._caches:
                if not self.paths.allows_cache():
                    raise Fallback(f"{DEPENDS_ON_DATA}, and takes too many paths")
                name = f"{code.co_qualname}, on another path"
                self._caches[key] = cache.accelerate(function, make_backend(), name)
            accelerated = self._caches[key]

            def call(*arguments: Any) -> Any:
                args, kwargs = split_arguments(code, arguments)
                return accelerated(*args, **kwargs)

            return call

        return find
