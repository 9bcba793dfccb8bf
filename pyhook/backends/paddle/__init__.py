"""The Paddle back end: SOT translates on a miss, and pyhook serves the hits."""

import logging
from collections.abc import Callable
from typing import NoReturn

import paddle

from pyhook import Frame
from pyhook.compiler import Refusal

__all__ = ["install", "make_compiler", "uninstall"]

# The other modules reach into SOT, so they are imported only on a release listed here.
_KNOWN_RELEASES = ("3.3",)


def make_compiler() -> Callable[[Frame], object]:
    """The compiler of one decorated function."""
    objection = _objection()
    if objection is not None:

        def refuse(_frame: Frame) -> NoReturn:
            raise Refusal(objection)

        return refuse
    from pyhook.backends.paddle._compiler import DecoratorCompiler

    return DecoratorCompiler()


def install() -> bool:
    """Serve `paddle.jit.to_static` from pyhook's hook, cache and guards.

    On a release whose internals are not known, this warns, changes nothing and returns False.
    """
    objection = _objection()
    if objection is not None:
        logging.getLogger("pyhook").warning("install() changed nothing: %s", objection)
        return False
    from pyhook.backends.paddle import _install

    _install.install()
    return True


def uninstall() -> None:
    """Give `paddle.jit.to_static` its own dispatch back. Does nothing unless installed."""
    if _objection() is None:
        from pyhook.backends.paddle import _install

        _install.uninstall()


def _objection() -> str | None:
    if ".".join(paddle.__version__.split(".")[:2]) in _KNOWN_RELEASES:
        return None
    known = ", ".join(_KNOWN_RELEASES)
    return f"pyhook knows the internals of Paddle {known}, not those of {paddle.__version__}"
