import os


def get_include() -> str:
    """The folder to put on a C++ extension's include path, for `<pyhook/extension.h>`."""
    return os.path.join(os.path.dirname(__file__), "include")
