"""What NumPy reads and does. A write to an array shows when its snapshot is checked at the end.

Only what is listed is pure. NumPy's other Python code is followed, and its other C code is an
effect.
"""

import functools
import re
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy._core import arrayprint, umath

from pyhook import guards as g
from pyhook._call import Arguments, Keywords
from pyhook._inference import patterns, protocols
from pyhook._inference.analysis import Analysis
from pyhook._inference.record.recorder import Recorder
from pyhook._inference.rule import IGNORE, TRUSTED, Rule, RuleKind, RuleTable
from pyhook._inference.rules.rows import changes, each, effect, pure
from pyhook._state.effects import EffectKind
from pyhook._state.objects import is_a
from pyhook._state.traits import parts_of
from pyhook.guards._lookups import CallExpr
from pyhook.guards._objects import ContextGuard

# `empty` is here because it promises no contents, so those of an earlier run are as right as any.
_CREATION = """
    arange array asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray astype
    bartlett blackman broadcast copy diag diagflat empty empty_like eye frombuffer fromfunction
    fromiter frompyfunc full full_like geomspace hamming hanning identity kaiser linspace logspace
    meshgrid ones ones_like tri tril triu vander zeros zeros_like
"""
_REARRANGING = """
    append array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_shapes
    broadcast_to column_stack concat concatenate delete dsplit dstack expand_dims flip fliplr flipud
    hsplit hstack insert isfortran matrix_transpose moveaxis packbits pad permute_dims ravel repeat
    reshape resize roll rollaxis rot90 split squeeze stack swapaxes tile transpose trim_zeros
    unpackbits unstack vsplit vstack
"""
_INDEXING = """
    argmax argmin argpartition argsort argwhere choose compress copyto diag_indices
    diag_indices_from diagonal digitize extract fill_diagonal flatnonzero indices intersect1d isin
    ix_ lexsort mask_indices nanargmax nanargmin ndenumerate ndindex nditer nonzero partition place
    put put_along_axis putmask ravel_multi_index searchsorted select setdiff1d setxor1d sort
    sort_complex take take_along_axis tril_indices tril_indices_from triu_indices triu_indices_from
    union1d unique unique_all unique_counts unique_inverse unique_values unravel_index where
"""
_MATHEMATICS = """
    all allclose amax amin angle any apply_along_axis apply_over_axes around array_equal array_equiv
    average bincount clip convolve corrcoef correlate count_nonzero cov cross cumprod cumsum
    cumulative_prod cumulative_sum diff dot ediff1d einsum einsum_path fix gradient histogram
    histogram2d histogram_bin_edges histogramdd i0 imag inner interp isclose iscomplex isneginf
    isposinf isreal kron max mean median min nan_to_num nancumprod nancumsum nanmax nanmean
    nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar outer percentile
    piecewise poly polyadd polyder polydiv polyfit polyint polymul polysub polyval prod ptp quantile
    real real_if_close roots round sinc std sum tensordot trace trapezoid unwrap var vdot vectorize
"""
_SCALARS = """
    bool_ byte short intc long longlong ubyte ushort uintc ulong ulonglong half single double
    longdouble csingle cdouble clongdouble str_ bytes_ void datetime64 timedelta64
"""
_TYPES = """
    base_repr binary_repr can_cast common_type dtype finfo iinfo iscomplexobj isdtype isrealobj
    isscalar issubdtype iterable min_scalar_type promote_types result_type ndarray generic number
    integer signedinteger unsignedinteger inexact floating complexfloating object_
"""
_LINEAR_ALGEBRA = """
    cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
    matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals
    tensordot tensorinv tensorsolve trace vecdot vector_norm
"""
_FOURIER = """
    fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft
    rfft2 rfftfreq rfftn
"""
_METHODS = """
    all any argmax argmin argpartition argsort as_integer_ratio astype bit_count byteswap choose
    clip compress conj conjugate copy cumprod cumsum diagonal dot fill flatten is_integer item max
    mean min newbyteorder nonzero partition prod put ravel repeat reshape round searchsorted sort
    squeeze std sum swapaxes take tobytes tolist trace transpose var view __array__ __array_wrap__
    __array_ufunc__ __array_function__ __array_namespace__ __copy__ __deepcopy__ __contains__
    __getitem__ __setitem__ __iter__ __next__
"""


def _members(owner: object, names: str) -> list[Any]:
    """Those that this version of NumPy has."""
    return [vars(owner)[name] for name in names.split() if name in vars(owner)]


def _pure_objects() -> Iterator[object]:
    listed = [
        *_members(np, _CREATION + _REARRANGING + _INDEXING + _MATHEMATICS + _SCALARS + _TYPES),
        *_members(np.linalg, _LINEAR_ALGEBRA),
        *_members(np.fft, _FOURIER),
        *_members(np.emath, "arccos arcsin arctanh log log10 log2 logn power sqrt"),
        *_members(np.lib.stride_tricks, "sliding_window_view"),
        *_members(np.lib.array_utils, "normalize_axis_index normalize_axis_tuple"),
        *_members(np.ufunc, "accumulate at outer reduce reduceat"),
    ]
    yield from listed
    yield from (getattr(function, "_implementation", function) for function in listed)
    yield from (ufunc for ufunc in vars(umath).values() if type(ufunc) is np.ufunc)
    operators = " ".join(protocols.ARITHMETIC)
    for cls in _members(np, _SCALARS + "generic integer floating ndarray dtype flatiter"):
        yield from _members(cls, _METHODS + operators)
    helpers = _members(np, "finfo iinfo ndenumerate ndindex vectorize")
    for cls in (*helpers, *map(type, (np.s_, np.mgrid, np.ogrid, np.r_, np.c_))):
        yield cls
        for name in ("__new__", "__init__", "__call__", "__getitem__", "__iter__", "__next__"):
            if type(method := getattr(cls, name, None)) is types.FunctionType:
                yield method


def _contents(array: Any) -> Any:
    return array if type(array) is np.ndarray else None  # A subclass may hold more than its data.


def _metadata_only(recorder: Recorder, _: object, args: Arguments, kwargs: Keywords) -> None:
    first = 1 if args and type(args[0]) is np.ndarray else 0
    recorder.read_all_opaque((*args[first:], kwargs), patterns.ARRAYS)


def _make_date(recorder: Recorder, cls: type, args: Arguments, _: Keywords) -> None:
    recorder.read_all_opaque((cls, *args), patterns.ARRAYS)


def _other_ufunc(recorder: Recorder, ufunc: np.ufunc, args: Arguments, kwargs: Keywords) -> None:
    """One that `frompyfunc` made of a Python function is as pure as that function."""
    if not parts_of(ufunc, recorder.traits(np.ufunc)):
        recorder.add_effect(EffectKind.CALL, f"the ufunc {ufunc.__name__}", "is not NumPy's own")
    recorder.guard_modes(RULES)
    recorder.read_all_opaque((ufunc, *args, *kwargs.values()), patterns.ARRAYS)


def _text(value: Any) -> str:
    if is_a(value, str):
        return str.__str__(value)
    return bytes.decode(value, "latin-1") if is_a(value, bytes) else ""


def _is_date_type(value: Any) -> bool:
    if is_a(value, np.ndarray):
        value = np.ndarray.dtype.__get__(value)
    if is_a(value, np.dtype):
        return bool(value.kind == "M" or (value.kind == "V" and "M8" in str(value)))
    is_named = re.search(r"(?<![A-Za-z])M8|datetime64", _text(value)) is not None
    return is_named or value is np.datetime64 or is_a(value, np.datetime64)


def _names_the_present(value: object) -> bool:
    return _text(value).lower() in ("now", "today")


def _may_give_text(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "SUTOV"
    return not is_a(value, (str, bytes, int, float, type, np.generic, np.dtype, types.NoneType))


def _hidden_input(values: list[Any], is_one_call: bool) -> str | None:
    """A cast of "now" or "today" to a date reads the clock, in whichever function makes it."""
    if any(value is np.r_ or value is np.c_ for value in values) and any(map(_text, values)):
        return "may give a string to numpy.r_ or numpy.c_, which then reads variables by name"
    if is_one_call:
        is_date = any(_is_date_type(v) or _text(v).lstrip("<>=|") == "M" for v in values)
        reads_clock = is_date and any(_names_the_present(v) or _may_give_text(v) for v in values)
    else:  # A scan does not see what the code computes, so either half is enough.
        reads_clock = any(_is_date_type(value) or _names_the_present(value) for value in values)
    return 'may turn "now" or "today" into a date, which reads the clock' if reads_clock else None


_ERROR_STATE = umath._extobj_contextvar
_PRINT_OPTIONS = getattr(arrayprint, "format_options", None)  # a context variable, from NumPy 2.1


@functools.lru_cache(maxsize=16)
def _error_state(_: object) -> tuple[object, ...]:
    """Each `errstate` block makes a new object, so the state is compared by what it holds."""
    return (*np.geterr().items(), np.geterrcall())


def _settings(analysis: Analysis) -> Iterator[tuple[str, Any, Any]]:
    """The error state, and the print options if the call makes text, as they were on entry."""
    context = analysis.context_on_entry
    state = context.run(_ERROR_STATE.get)
    if _ERROR_STATE.get() is not state:
        analysis.unguardable("leaves NumPy's error state changed", EffectKind.WRITE)
    if _ERROR_STATE in context:
        guard = g.ValueMatchGuard(context.run(_error_state, state))
        yield "numpy.geterr()", guard, CallExpr(_error_state, CallExpr(_ERROR_STATE.get))
    else:
        yield "numpy.geterr()", ContextGuard(state), g.ConstantExprNode(_ERROR_STATE)
    if analysis.makes_text:
        options = context.run(np.get_printoptions)
        if options["formatter"] or options.get("override_repr"):
            analysis.unguardable("makes text while NumPy's print options hold a function")
        label = "numpy.get_printoptions()"
        if _PRINT_OPTIONS is None or _PRINT_OPTIONS in context:
            yield label, g.ValueMatchGuard(options), CallExpr(np.get_printoptions)
        else:
            defaults = context.run(_PRINT_OPTIONS.get)
            yield label, ContextGuard(defaults), g.ConstantExprNode(_PRINT_OPTIONS)


_PURE = pure(patterns.ARRAYS)
_TEXT = pure(patterns.TEXT)
_ERRSTATE = "numpy._core._ufunc_config.errstate"
_FILES = effect("reads or writes a file")
_OTHER_UFUNC = Rule(RuleKind.EFFECT, reason="is not NumPy's", on_call=_other_ufunc)
_SHAPED_LIKE = pure(patterns.ARRAYS, _metadata_only)
_SHAPE_FUNCTIONS = _members(np, "shape ndim size")

RULES = RuleTable(
    "numpy",
    names={
        "numpy.random": effect("draws random numbers"),
        **each(_FILES, "numpy", "memmap ndarray.tofile ndarray.dump lib._npyio_impl"),
    },
    functions={
        # NumPy's C code calls these.
        **each(_PURE, "numpy._core._methods", "_all _any _amax _amin _clip _mean _prod _std _sum"),
        **each(_PURE, "numpy._core", "_methods._var _dtype._name_get getlimits.iinfo.min"),
        **each(_PURE, "numpy._core", "getlimits.iinfo.max _internal.npy_ctypes_check"),
        **each(_TEXT, "numpy._core._dtype", "__repr__ __str__"),
        **each(_TEXT, "numpy._core.arrayprint", "_array_repr_implementation"),
        **each(_TEXT, "numpy._core.arrayprint", "_array_str_implementation array2string"),
        **each(_TEXT, "numpy._core.getlimits", "finfo.__repr__ finfo.__str__"),
        **each(pure(patterns.NOTHING), _ERRSTATE, "__init__ __enter__ __exit__"),
        **each(changes(patterns.ARRAYS), "numpy.ndarray", "setflags resize"),
        "numpy.errstate": IGNORE,
        "numpy.__getattr__": TRUSTED,
        "numpy.ufunc.__call__": _OTHER_UFUNC,
    },
    objects={
        **dict.fromkeys(filter(callable, _pure_objects()), _PURE),
        np.datetime64: pure(patterns.ARRAYS, _make_date),
        **dict.fromkeys(_SHAPE_FUNCTIONS, _SHAPED_LIKE),
        **dict.fromkeys((each._implementation for each in _SHAPE_FUNCTIONS), _SHAPED_LIKE),
        **dict.fromkeys(_members(np, "fromfile save savetxt savez savez_compressed"), _FILES),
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
    scalar_types=(np.generic,),
    settings=_settings,
    hidden_input=_hidden_input,
)
