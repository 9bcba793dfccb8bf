"""Names the state of JAX's settings. `current()` calls `describe` whenever one has changed."""

import enum
import itertools
from collections.abc import Iterator, Sequence

from jax._src import config

from pyhook import _core
from pyhook import guards as g
from pyhook._errors import Refusal
from pyhook.guards._lookups import CallExpr
from pyhook.guards._settings import DESCRIBED

# src/tensors/jax.cpp reads these two. jax.jit keys its own cache by the first, which leaves out
# the second.
trace_context = config.trace_context
OTHER_SETTINGS = (config.debug_nans, config.debug_infs, config.default_prng_impl)
# Each of these asks for operations to run one at a time.
_DEBUGGING = (config.disable_jit, config.debug_nans, config.debug_infs, config.debug_key_reuse)
_MOST_REMEMBERED = 1024

_Settings = tuple[tuple[tuple[int, str], object], ...]

_descriptions: dict[_Settings, str] = {}
_serial = itertools.count(1)


def _named(context: Sequence[object], others: Sequence[object]) -> _Settings:
    """Each name gets a number too, since every context that the program adds has the same name."""
    names = [*(each.name for each in OTHER_SETTINGS), *config.config_ext.trace_context_names()]
    return tuple(zip(enumerate(names), [*others, *context], strict=True))


_first = dict(_named(config.trace_context(), [each.value for each in OTHER_SETTINGS]))


def describe(context: Sequence[object], others: Sequence[object]) -> str:
    """Identifies the settings: it says whether x64 is on, and what has changed since import."""
    changed = tuple(
        (key, value)
        for key, value in _named(context, others)
        if key[1] == "jax_enable_x64" or value != _first.get(key)
    )
    if (description := _descriptions.get(changed)) is None:
        if len(_descriptions) >= _MOST_REMEMBERED:
            _descriptions.clear()
            DESCRIBED["jax"].clear()
        texts = [(name, _text(name, value, _serial)) for (_, name), value in changed]
        description = _descriptions[changed] = ", ".join(map("=".join, texts))
        unchanged = {name: _text(name, v, itertools.repeat(0)) for (_, name), v in _first.items()}
        DESCRIBED["jax"][description] = unchanged | dict(texts)
    return description


def _text(name: str, value: object, serial: Iterator[int]) -> str:
    if name != "user_context":
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if isinstance(value, enum.Enum):
            return value.name
    return f"<{type(value).__name__} {next(serial)}>"  # Two meshes may print alike.


current = _core.SETTINGS_READERS["jax"]


def guards() -> list[g.GuardNode]:
    now = CallExpr(current, label="JAX's configuration")
    nodes = [g.GuardNode(g.ValueMatchGuard(current()), [now])]
    for setting in _DEBUGGING:
        if setting.value:
            raise Refusal(f"{setting.name} is on", guards=nodes)
    return nodes
