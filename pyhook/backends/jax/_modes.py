"""Guards on the state of JAX itself: its settings and its caches."""

from __future__ import annotations

from jax._src import config, util

from pyhook import _core, guards
from pyhook._errors import Refusal
from pyhook.guards._lookups import CallExpr, ObjectExpr

# Each asks for operations to run one at a time.
_DEBUGGING = (config.disable_jit, config.debug_nans, config.debug_infs, config.debug_key_reuse)


class _Epoch:
    """Lives until `jax.clear_caches()`, and so do the entries that are guarded by it."""


class _Caches:
    """A jitted helper traces anew once JAX's caches are cleared, and may then read new values."""

    def __init__(self) -> None:
        self.epoch = _Epoch()

    def cache_clear(self) -> None:
        self.epoch = _Epoch()

    def cache_info(self) -> None:
        return None

    def cache_keys(self) -> list[object]:
        return []


_caches = _Caches()
util.register_cache(_caches, "pyhook's entries")


def mode_guards() -> list[guards.GuardNode]:
    """Guards on the settings as they are now. Refuses under one that compiled code would bypass."""
    settings = CallExpr(_core.jax_mode)
    settings.label = "JAX's configuration"
    nodes = [guards.GuardNode(guards.ValueMatchGuard(_core.jax_mode()), [settings])]
    for setting in _DEBUGGING:
        if setting.value:
            raise Refusal(f"{setting.name} is on", guards=nodes)
    epoch = ObjectExpr(_caches.epoch, "JAX's caches")
    return [*nodes, guards.GuardNode(guards.TypeMatchGuard(_Epoch), [epoch])]
