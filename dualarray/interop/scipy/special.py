"""``scipy.special``: the functions that are compositions, and so fuse, beside those of `special_partials`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special as sc

from dualarray.array.dualarray import wrap
from dualarray.array.formulas import as_one
from dualarray.interop.marshalling import constant_of, inexact
from dualarray.interop.numpy.functions.support import strong_product
from dualarray.interop.registry import implements, register
from dualarray.interop.scipy import (
    harmonics,  # noqa: F401
    special_partials,
)
from dualarray.interop.scipy.special_primitive import operands_of


def _ufunc(name: str, formula: Callable[..., Any]) -> None:
    """`formula` gets the operands as SciPy's ufunc would cast them. Like that, it gives no warnings."""
    ufunc = getattr(sc, name)

    def call(*operands: Any) -> Any:
        return as_one(name, formula, *map(wrap, operands_of(ufunc, *operands)))

    register(sc, {name: call})


def _rel_entr(x: Any, y: Any) -> Any:
    ratio = x / y
    logarithm = np.where(abs(ratio - 1) < 0.5, np.log1p((x - y) / y), np.log(x) - np.log(y))
    return np.where(
        np.isnan(x + y), np.nan, np.where((x < 0) | (y < 0), np.inf, strong_product(x, logarithm))
    )


def _boxcox(logarithm: Any, exponent: Any) -> Any:
    product = np.where(np.isnan(exponent), np.nan, strong_product(exponent, logarithm))
    return np.where(abs(product) < 1, logarithm * sc.exprel(product), np.expm1(product) / exponent)


def _gamma_sign(x: Any) -> Any:
    below = np.where(x == np.floor(x), np.nan, 1 - 2 * np.floor(np.floor(x) % 2))
    return np.where(x >= 0, np.where(np.signbit(x), -1, np.ones_like(x)), below)


def _pseudo_huber(delta: Any, r: Any) -> Any:
    """Near zero it is written so that its derivative in `delta`, which is small, is no difference."""
    longer = np.hypot(delta, r) + delta
    excess = r * (r / longer)
    value = np.where(abs(r) < delta, (r * r - excess * excess) / 2, delta * excess)
    return np.where(delta < 0, np.inf, np.where(delta == 0, 0, value))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "rel_entr": _rel_entr,
    "kl_div": lambda x, y: _rel_entr(x, y) - x + y,
    "huber": lambda d, r: np.where(d < 0, np.inf, np.where(abs(r) <= d, r * r / 2, d * (abs(r) - d / 2))),
    "pseudo_huber": _pseudo_huber,
    "boxcox": lambda x, exponent: _boxcox(np.log(x), exponent),
    "boxcox1p": lambda x, exponent: _boxcox(np.log1p(x), exponent),
    "chdtr": lambda v, x: sc.gammainc(v / 2, x / 2),
    "chdtrc": lambda v, x: sc.gammaincc(v / 2, x / 2),
    "gammasgn": _gamma_sign,
    "round": np.rint,
    "log1p": np.log1p,
    "expm1": np.expm1,
    "cbrt": np.cbrt,
    "exp2": np.exp2,
    "exp10": lambda x: 10.0**x,
    "cosm1": lambda x: -2 * np.sin(x / 2) ** 2,
}
for _name, _formula in _FORMULAS.items():
    _ufunc(_name, _formula)

# Sums of exponentials


def _peak(x: Any, axis: Any) -> Any:
    """The greatest finite real part, or zero. Any constant would do, so it has no derivative."""
    peak = constant_of(x).real.max(axis=axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


@implements(sc, "logsumexp")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    arrays: Any = inexact("logsumexp", a) if b is None else np.broadcast_arrays(*inexact("logsumexp", a, b))
    a, *weights = (x if x.ndim else x[None] for x in arrays)
    if not a.size:
        return NotImplemented
    peak = _peak(np.where(weights[0] == 0, -np.inf, a) if weights else a, axis)
    terms = np.exp(a - peak)
    total = (strong_product(weights[0], terms) if weights else terms).sum(axis=axis, keepdims=keepdims)
    peak = peak if keepdims else peak.reshape(total.shape)
    if return_sign:
        return np.log(abs(total)) + peak, np.sign(total)
    return np.log(total) + peak


@implements(sc, "softmax")
def _softmax(x: Any, axis: Any = None) -> Any:
    (x,) = inexact("softmax", x)
    terms = np.exp(x - _peak(x, axis))
    return terms / terms.sum(axis=axis, keepdims=True)


@implements(sc, "log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    (x,) = inexact("log_softmax", x)
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


implements(sc, "softplus")(lambda x: np.logaddexp(0, *inexact("softplus", x)))

# Relatives of the gamma function


@implements(sc, "polygamma")
def _polygamma(n: Any, x: Any) -> Any:
    if type(n) is int and n >= 0:
        (x,) = inexact("polygamma", x)
        return (
            (-1.0) ** (n + 1) * math.factorial(n) * special_partials.hurwitz(n + 1.0, x) if n else sc.psi(x)
        )
    n, x = inexact("polygamma", n, x)
    return np.where(
        n == 0, sc.psi(x), special_partials.hurwitz(n + 1, x) * (-1.0) ** (n + 1) * sc.gamma(n + 1)
    )


@implements(sc, "multigammaln")
def multigammaln(a: Any, d: int) -> Any:
    (a,) = inexact("multigammaln", a)
    if (a <= (d - 1) / 2).any():
        raise ValueError(f"multigammaln: a must exceed (d - 1) / 2, which is {(d - 1) / 2}")
    return d * (d - 1) / 4 * math.log(math.pi) + sc.gammaln(a[..., None] - np.arange(d) / 2).sum(axis=-1)


@implements(sc, "factorial")
def _factorial(n: Any, exact: bool = False) -> Any:
    (n,) = inexact("factorial", n)
    return NotImplemented if exact else np.where(n < 0, 0, sc.gamma(n + 1))


@implements(sc, "comb")
def _comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    if exact:
        return NotImplemented
    n, k = inexact("comb", N, k)
    if repetition:
        return np.where((k == 0) & (n == 0), 1, _comb(n + k - 1, k))
    return np.where((k <= n) & (k >= 0), sc.binom(n, k), 0)


@implements(sc, "perm")
def _perm(N: Any, k: Any, exact: bool = False) -> Any:
    n, k = inexact("perm", N, k)
    return NotImplemented if exact else np.where((k <= n) & (k >= 0), sc.poch(n - k + 1, k), 0)


implements(sc, "zeta")(lambda x, q=None: NotImplemented if q is None else special_partials.hurwitz(x, q))


@implements(sc, "lambertw")
def _lambertw(z: Any, k: Any = 0, tol: float = 1e-8) -> Any:
    return NotImplemented if np.ndim(k) else special_partials.lambertw(int(k), tol)(z)


def _bessel_derivative(function: np.ufunc, below: int, above: int) -> Callable[..., Any]:
    def derivative(v: Any, z: Any, n: int = 1) -> Any:
        v, z = inexact(function.__name__, v)[0], inexact(function.__name__, z)[0]
        weights = [math.comb(n, i) * below ** (n - i) * above**i / 2**n for i in range(n + 1)]
        return sum(weight * function(v - n + 2 * i, z) for i, weight in enumerate(weights))

    return derivative


for _name, _function, _below, _above in (
    ("jvp", sc.jv, 1, -1),
    ("yvp", sc.yv, 1, -1),
    ("h1vp", sc.hankel1, 1, -1),
    ("h2vp", sc.hankel2, 1, -1),
    ("ivp", sc.iv, 1, 1),
    ("kvp", sc.kv, -1, -1),
):
    register(sc, {_name: _bessel_derivative(_function, _below, _above)})
