"""Guards on the state of JAX itself: its settings and its caches."""

import threading
from collections.abc import Callable
from typing import Any

from jax._src import config, core, util

from pyhook import Fallback
from pyhook import guards as g
from pyhook.compiler import ObjectExpr, settings_of

SETTINGS = settings_of("jax")


class _Epoch:
    """The entries that are guarded by one are dropped when it dies."""


class _Caches:
    """A jitted helper traces anew once JAX's caches are cleared, and may then read new values."""

    def __init__(self) -> None:
        self.epoch = _Epoch()

    def cache_clear(self) -> None:
        if threading.main_thread().is_alive():  # JAX clears them at exit too, which is no news
            self.epoch = _Epoch()

    def cache_info(self) -> None:
        return None

    def cache_keys(self) -> list[object]:
        return []


class _ValueChecks:
    """Notices when checks for NaNs or infinities go on: no jitted function is retraced for that."""

    def __init__(self) -> None:
        self.epoch: _Epoch | None = _Epoch()
        for setting in (config.debug_nans, config.debug_infs):
            setting._add_hooks(
                self._after(setting._update_global_hook),
                self._after(setting._update_thread_local_hook),
            )
            if setting.value or setting.get_global():
                self.epoch = None

    def _after(self, hook: Callable[[object], None] | None) -> Callable[[object], None]:
        def chained(value: object) -> None:
            if hook is not None:
                hook(value)
            if value is True:
                self.epoch = None

        return chained


_value_checks = _ValueChecks()
_caches = _Caches()
util.register_cache(_caches, "pyhook's entries")


def _while_alive(epoch: _Epoch, label: str) -> g.GuardNode:
    return g.GuardNode(g.TypeMatchGuard(_Epoch), [ObjectExpr(epoch, label)])


def mode_guards() -> list[g.GuardNode]:
    """Guards on the settings as they are now. Refuses under one that compiled code would bypass."""
    return [*SETTINGS.guards(), _while_alive(_caches.epoch, "JAX's caches")]


class SettingsCheck:
    """Stands in for `mode_guards` until one function first meets other settings.

    Reading them all costs a tenth of a small call, and a jitted function reads them anyway: under
    new ones it is retraced. This class notices that, and drops the entries that relied on it.
    """

    def __init__(self) -> None:
        self._epoch: _Epoch | None = _Epoch()

    def covers(self, jaxpr_primitives: set[str]) -> bool:
        """A jitted function overlooks the settings for random numbers."""
        draws = any(name.startswith("random_") for name in jaxpr_primitives)
        is_usable = self._epoch is not None and _value_checks.epoch is not None
        return is_usable and not draws and core.trace_state_clean()

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        traced_under: list[str] = []

        def checked(*inputs: Any) -> Any:
            if not traced_under:
                traced_under.append(SETTINGS.current())
            elif (mode := SETTINGS.current()) != traced_under[0]:
                self._epoch = None
                raise Fallback(f"JAX's configuration is {mode}, was {traced_under[0]}")
            return function(*inputs)

        return checked

    def guard_nodes(self) -> list[g.GuardNode]:
        """If the settings have changed meanwhile, these guards are dead already."""
        return [
            _while_alive(_value_checks.epoch or _Epoch(), "jax_debug_nans and jax_debug_infs"),
            _while_alive(self._epoch or _Epoch(), "JAX's configuration"),
            _while_alive(_caches.epoch, "JAX's caches"),
        ]
