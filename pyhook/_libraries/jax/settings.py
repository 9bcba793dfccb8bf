"""Names the state of JAX's settings. `_core.jax_mode` asks here whenever one has changed."""

import enum
import itertools
from collections.abc import Sequence

from jax._src import config

from pyhook import _core
from pyhook import guards as g
from pyhook._errors import Refusal
from pyhook.guards._lookups import CallExpr

# The trace context is what jax.jit keys its own cache by. It leaves these out.
_OTHER_SETTINGS = (config.debug_nans, config.debug_infs, config.default_prng_impl)
# Each asks for operations to run one at a time.
_DEBUGGING = (config.disable_jit, config.debug_nans, config.debug_infs, config.debug_key_reuse)
_MOST_REMEMBERED = 1024

_Settings = tuple[tuple[tuple[int, str], object], ...]

_descriptions: dict[_Settings, str] = {}
_serial = itertools.count(1)


def _named(context: Sequence[object], others: Sequence[object]) -> _Settings:
    """Numbered too, since every context that the program adds has the same name."""
    names = [*(each.name for each in _OTHER_SETTINGS), *config.config_ext.trace_context_names()]
    return tuple(zip(enumerate(names), [*others, *context], strict=True))


_first = dict(_named(config.trace_context(), [each.value for each in _OTHER_SETTINGS]))


def describe(context: Sequence[object], others: Sequence[object]) -> str:
    """A text that no other settings get: whether x64 is on, and what differs from the first."""
    changed = tuple(
        (key, value)
        for key, value in _named(context, others)
        if key[1] == "jax_enable_x64" or value != _first.get(key)
    )
    if (description := _descriptions.get(changed)) is None:
        if len(_descriptions) >= _MOST_REMEMBERED:
            _descriptions.clear()
        texts = (f"{name}={_text(name, value)}" for (_, name), value in changed)
        description = _descriptions[changed] = ", ".join(texts)
    return description


def _text(name: str, value: object) -> str:
    if name != "user_context":
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if isinstance(value, enum.Enum):
            return value.name
    return f"<{type(value).__name__} {next(_serial)}>"  # two meshes may print alike


current = _core.jax_mode


def guards() -> list[g.GuardNode]:
    now = CallExpr(current, label="JAX's configuration")
    nodes = [g.GuardNode(g.ValueMatchGuard(current()), [now])]
    for setting in _DEBUGGING:
        if setting.value:
            raise Refusal(f"{setting.name} is on", guards=nodes)
    return nodes


SOURCES = (config.trace_context, _OTHER_SETTINGS, describe)
