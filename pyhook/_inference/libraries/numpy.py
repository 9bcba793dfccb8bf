"""What NumPy reads and does. A write to an array shows when its snapshot is checked at the end."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import readings
from ..calls import Arguments, Keywords
from ..rules import IGNORE, Kind, Library, Rule, each, effect

if TYPE_CHECKING:
    from ..recorder import Recorder


def _contents(array: Any) -> Any:
    return array if type(array) is np.ndarray else None  # a subclass may hold more than its data


def _metadata_only(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    first = 1 if args and type(args[0]) is np.ndarray else 0
    recorder.expose_all((*args[first:], kwargs), readings.ARRAYS)


_FILES = effect("reads or writes a file")
_SETTINGS = effect("reads or changes NumPy's settings")
_SHAPED_LIKE = Rule(Kind.PURE, readings.ARRAYS, handler=_metadata_only)

LIBRARY = Library(
    "numpy",
    names={
        "numpy": Rule(Kind.PURE, readings.ARRAYS),
        "numpy.random": effect("draws random numbers"),
        **each(effect("is not pure"), "numpy", "testing ctypeslib f2py"),
        **each(_FILES, "numpy", "fromfile memmap ndarray.tofile ndarray.dump lib.format"),
        **each(_FILES, "numpy", "_core.multiarray.fromfile _core.memmap _core.records.fromfile"),
        **each(_FILES, "numpy.lib", "_npyio_impl _datasource _format_impl npyio"),
        **each(_SETTINGS, "numpy._core", "_ufunc_config arrayprint.set_printoptions"),
        **each(_SETTINGS, "numpy._core.arrayprint", "get_printoptions printoptions"),
        **each(IGNORE, "numpy", "errstate _core._ufunc_config.errstate"),
        **each(Rule(Kind.WRITES, readings.ARRAYS), "numpy.ndarray", "setflags resize"),
    },
    objects={
        **dict.fromkeys((np.shape, np.ndim, np.size), _SHAPED_LIKE),
        np.savetxt: _FILES,
        np.save: _FILES,
        np.savez: _FILES,
        np.savez_compressed: _FILES,
    },
    tensor_types=(np.ndarray,),
    value_types=(np.number, np.bool_, np.datetime64, np.str_, np.bytes_, np.dtype),
    by_identity=(np.ufunc, type(np.concatenate)),
    metadata=frozenset(
        {"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "__len__"}
    ),
    unguardable=frozenset({"base", "ctypes", "flags", "__array_interface__", "__array_struct__"}),
    contents=_contents,
    wrappers=(np.ufunc,),
)
