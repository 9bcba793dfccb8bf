"""`scipy.special` on scalars, by the ufuncs' own loops."""

from __future__ import annotations

import numpy as np
from scipy import special

from ..ir.graph import STRUCTURE
from ..specialise.builder import Builder
from ..specialise.registry import function
from ..specialise.values import Scalar, Value
from . import floats
from .numpy import scalars

# Others warn from inside their loops, or allocate there, and so may run Python.
_QUIET = """
    beta betainc betaln binom boxcox boxcox1p cbrt chdtr chdtrc cosm1 dawsn digamma ellipe ellipk
    entr erf erfc erfcinv erfcx erfi erfinv exp1 exp10 exp2 expi expit expm1 exprel gamma gammainc
    gammaincc gammainccinv gammaincinv gammaln gammasgn huber hyp2f1 i0 i0e i1 i1e iv ive j0 j1 jv
    k0 k0e k1 k1e kl_div kv kve log1p log_expit log_ndtr logit ndtr ndtri poch pseudo_huber
    rel_entr rgamma spence xlog1py xlogy y0 y1 yv
""".split()  # noqa: SIM905
_UFUNCS = [
    each
    for each in map(vars(special).get, _QUIET)
    if type(each) is np.ufunc and "d" * each.nin + "->d" in each.types
]
_DEFAULTS = {name: "raise" if name == "memory" else "ignore" for name in special.geterr()}


@function(*_UFUNCS)
def _of_reals(b: Builder, /, *operands: Value) -> Value | None:
    if special.geterr() != _DEFAULTS:
        return None
    to, parts = scalars.doubles(b, b.callee, operands)
    floats.require_lenient_errors(b)
    state = b.object(special.geterr), b.object(_DEFAULTS)
    is_default = b.binary("icmp ne", b.call("gives", "i64", *state, reads=STRUCTURE), 0)
    parts[0] = b.after(b.check(is_default, "errstate"), parts[0])
    result = scalars.run_loop(b, b.callee, parts)
    b.check(floats.finite(b, result), "domain")
    return Scalar(to, result)
