import os

from pyhook import _core


def get_include() -> str:
    """The folder to put on a C++ extension's include path, for `<pyhook/extension.h>`."""
    return os.path.join(os.path.dirname(_core.__file__), "include")
