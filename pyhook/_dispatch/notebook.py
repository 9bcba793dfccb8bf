"""`%load_ext pyhook` and `%unload_ext pyhook`."""

from contextlib import ExitStack

from pyhook._dispatch.hook import enable

_loaded = ExitStack()


def load_ipython_extension(_shell: object) -> None:
    _loaded.enter_context(enable())


def unload_ipython_extension(_shell: object) -> None:
    _loaded.close()
