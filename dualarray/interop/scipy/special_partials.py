"""The special functions that SciPy evaluates, each with its partials. `pointwise.Special` explains the entries.

The partials call SciPy's ufuncs on DualArrays, which lead back here, so they can be differentiated again.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special as sc

from dualarray.interop.numpy.functions.support import strong_product
from dualarray.interop.registry import implementation_of, register
from dualarray.interop.scipy import expansions, special_lowerings
from dualarray.interop.scipy.special_primitive import Special

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)


def _define(name: str, /, **entry: Any) -> None:
    """SciPy's ufunc of this name. It fuses if `lowerings` has the name too."""
    register(
        sc, {name: Special(getattr(sc, name), **{"lower": getattr(special_lowerings, name, None), **entry})}
    )


def _define_results(name: str, *partials: Callable[..., Any]) -> None:
    """A function of ``x`` with several results, and the partial of each."""
    ufunc = getattr(sc, name)
    results = [
        Special(functools.partial(lambda i, x: ufunc(x)[i], i), name, like=ufunc, x=partial)
        for i, partial in enumerate(partials)
    ]
    register(sc, {name: lambda x: tuple(result(x) for result in results)})


# Error functions and the normal distribution


@functools.cache
def _erfcx_derivative(order: int) -> Special:
    evaluate = functools.partial(expansions.erfcx_derivative, order)
    return Special(evaluate, "erfcx", like=sc.erfcx, x=lambda x: _erfcx_derivative(order + 1)(x))


def _wofz_derivative(order: int, z: Any) -> Any:
    return (-1j) ** order * _erfcx_derivative(order)(-1j * z)


def _dawsn_partial(x: Any, out: Any) -> Any:
    """Its own equation cancels far out, where the imaginary part of `wofz` does not."""
    near = 1 - 2 * x * out
    return (
        near
        if x.dtype.kind == "c"
        else np.where(abs(x) < 8, near, _wofz_derivative(1, x).imag * (_ROOT_PI / 2))
    )


def _voigt_partial(order: int, factor: complex, x: Any, sigma: Any, gamma: Any) -> Any:
    """A derivative of the profile as a function of ``x + i gamma``. That in `sigma` is `sigma` times the second."""
    z, width = x + 1j * gamma, sigma * _ROOT_TWO
    smooth = _wofz_derivative(order, z / width) / (width ** (order + 1) * _ROOT_PI)
    sharp = (-1) ** order * math.factorial(order) * 1j / math.pi / z ** (order + 1)
    return (factor * np.where(sigma == 0, sharp, smooth)).real


def _over_normal_density(x: Any) -> Any:
    """The normal distribution function over its density."""
    return sc.erfcx(x / -_ROOT_TWO) * (_ROOT_PI / _ROOT_TWO)


_define("erf", x=lambda x: np.exp(-x * x) * (2 / _ROOT_PI), lower=lambda x: x.apply("erf"))
_define("erfc", x=lambda x: np.exp(-x * x) * (-2 / _ROOT_PI), lower=lambda x: x.apply("erfc"))
_define("erfcx", x=lambda x: _erfcx_derivative(1)(x))
_define("erfi", x=lambda x: np.exp(x * x) * (2 / _ROOT_PI))
_define("erfinv", x=lambda out: np.exp(out * out) * (_ROOT_PI / 2))
_define("erfcinv", x=lambda out: np.exp(out * out) * (-_ROOT_PI / 2))
_define("dawsn", x=_dawsn_partial)
_define("wofz", z=lambda z: _wofz_derivative(1, z))
_define(
    "voigt_profile",
    x=lambda x, sigma, gamma: _voigt_partial(1, 1, x, sigma, gamma),
    sigma=lambda x, sigma, gamma: sigma * _voigt_partial(2, 1, x, sigma, gamma),
    gamma=lambda x, sigma, gamma: _voigt_partial(1, 1j, x, sigma, gamma),
)
_define("ndtr", x=lambda x: np.exp(x * x * -0.5) * (1 / (_ROOT_PI * _ROOT_TWO)))
_define("log_ndtr", x=lambda x: 1 / _over_normal_density(x))
_define("ndtri", p=lambda out: np.exp(out * out * 0.5) * (_ROOT_PI * _ROOT_TWO))
_define("ndtri_exp", y=lambda out: _over_normal_density(out))
_define_results("fresnel", lambda x: np.sin(x * x * (math.pi / 2)), lambda x: np.cos(x * x * (math.pi / 2)))

# Logistic functions and entropies

_define("expit", x=lambda x, out: out * sc.expit(-x))
_define("log_expit", x=lambda x: sc.expit(-x))
_define("logit", p=lambda p: 1 / (p * (1 - p)))
_define("xlogy", x=lambda y: np.log(y), y=lambda x, y: strong_product(x, 1 / y))
_define("xlog1py", x=lambda y: np.log1p(y), y=lambda x, y: strong_product(x, 1 / (1 + y)))
_define("entr", x=lambda x: -1 - np.log(x))

# Gamma and beta functions

hurwitz: Special = Special(sc.zeta, "zeta", like=sc.beta, x=None, q=lambda x, q: -x * hurwitz(x + 1, q))


def _rgamma_partial(x: Any, out: Any) -> Any:
    """The reflection formula serves the zeros, where `psi` has poles."""
    turn = x * math.pi
    reflected = sc.gamma(1 - x) * (np.cos(turn) - np.sin(turn) * sc.psi(1 - x) / math.pi)
    return np.where(x.real < 0.5, reflected, -out * sc.psi(x))


_define("gamma", x=lambda x, out: out * sc.psi(x))
_define("gammaln", x=lambda x: sc.psi(x))
_define("loggamma", x=lambda x: sc.psi(x))
_define("rgamma", x=_rgamma_partial)
_define("psi", x=lambda x: hurwitz(2.0, x), holomorphic=False)
_psi_difference = Special(
    expansions.psi_difference,
    "psi",
    like=sc.beta,
    a=lambda a, d: np.where(
        _is_reflected(a, d),
        hurwitz(2.0, 1 - a) - hurwitz(2.0, 1 - a - d),
        hurwitz(2.0, a + d) - hurwitz(2.0, a),
    ),
    d=lambda a, d: hurwitz(2.0, a + d),
)


def _is_reflected(a: Any, d: Any) -> Any:
    return (d == np.floor(d)) & (np.maximum(a, a + d) < 0.5)


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _ratio_partial(general: Any, u: Any, du: int, out: Any, smooth: Any, log_slope: Any) -> Any:
    """The partial of a ratio of gamma functions, which is `general` unless the divisor ``gamma(u)`` has a pole.

    There the ratio is ``smooth * sin(pi u) / pi`` by the reflection formula, and `u` moves at the rate `du`.
    """
    turn = (u - np.round(u)) * math.pi
    reflected = (
        (1 - 2 * (np.round(u) % 2)) * smooth * (log_slope * np.sin(turn) / math.pi + du * np.cos(turn))
    )
    return np.where(_is_pole(u) & (out == 0), reflected, general)


def _beta_partial(a: Any, b: Any, out: Any) -> Any:
    smooth = sc.gamma(a) * sc.gamma(b) * sc.gamma(1 - a - b)
    return _ratio_partial(-out * _psi_difference(a, b), a + b, 1, out, smooth, sc.psi(a) - sc.psi(1 - a - b))


def _binom_by_x(x: Any, y: Any, out: Any) -> Any:
    general = strong_product(out, _psi_difference(x - y + 1, y))
    return _ratio_partial(general, x - y + 1, 1, out, sc.beta(x + 1, y - x), sc.psi(x + 1) - sc.psi(y - x))


def _binom_by_y(x: Any, y: Any, out: Any) -> Any:
    general = out * _psi_difference(y + 1, x - 2 * y)
    below = _ratio_partial(general, y + 1, 1, out, sc.beta(x + 1, -y), _psi_difference(-y, x + 1))
    return _ratio_partial(below, x - y + 1, -1, out, sc.beta(x + 1, y - x), -_psi_difference(y - x, x + 1))


def _poch_by_z(z: Any, m: Any, out: Any) -> Any:
    smooth = sc.gamma(z + m) * sc.gamma(1 - z)
    return _ratio_partial(out * _psi_difference(z, m), z, 1, out, smooth, sc.psi(z + m) - sc.psi(1 - z))


def _poch_by_m(z: Any, m: Any, out: Any) -> Any:
    smooth = sc.gamma(z + m) * sc.gamma(1 - z)
    return _ratio_partial(out * sc.psi(z + m), z, 0, out, smooth, sc.psi(z + m))


_define("betaln", a=lambda a, b: -_psi_difference(a, b), b=lambda a, b: -_psi_difference(b, a))
_define("beta", a=_beta_partial, b=lambda a, b, out: _beta_partial(b, a, out))
_define("binom", x=_binom_by_x, y=_binom_by_y)
_define("poch", z=_poch_by_z, m=_poch_by_m)

# Incomplete gamma and beta functions, and Student's distribution


def gamma_log_density(a: Any, x: Any) -> Any:
    return sc.xlogy(a - 1, x) - x - sc.gammaln(a)


def beta_log_density(a: Any, b: Any, x: Any) -> Any:
    return sc.xlogy(a - 1, x) + sc.xlog1py(b - 1, -x) - sc.betaln(a, b)


def student_log_density(df: Any, t: Any) -> Any:
    return -(df + 1) / 2 * np.log1p(t * t / df) - np.log(df) / 2 - sc.betaln(df / 2, 0.5)


def gamma_density(a: Any, x: Any) -> Any:
    return np.where(x == np.inf, 0, power_law(a - 1, x, -x - sc.gammaln(a)))


def beta_density(a: Any, b: Any, x: Any) -> Any:
    left = power_law(a - 1, x, sc.xlog1py(b - 1, -x) - sc.betaln(a, b))
    return np.where(x == 1, (1 - x) ** (b - 1) * x ** (a - 1) / sc.beta(a, b), left)


def power_law(exponent: Any, x: Any, log_factor: Any) -> Any:
    """``x**exponent * exp(log_factor)``. Logarithms keep it in range, but would lose its partial at zero."""
    return np.where(x == 0, x**exponent * np.exp(log_factor), np.exp(sc.xlogy(exponent, x) + log_factor))


def _student_density(df: Any, t: Any) -> Any:
    return np.exp(student_log_density(df, t))


def _student_score(df: Any, t: Any) -> Any:
    """The partial of the log density in `df`."""
    return (_psi_difference(df / 2, 0.5) - np.log1p(t * t / df) + (t * t - 1) / (df + t * t)) / 2


_gamma_by_a = Special(
    expansions.gammainc_by_shape,
    "gammainc, once differentiated in a,",
    a=None,
    x=lambda a, x: gamma_density(a, x) * (np.log(x) - sc.psi(a)),
)
_beta_by_a, _beta_by_b = (
    Special(evaluate, "betainc, once differentiated in a or b,", a=None, b=None, x=partial)
    for evaluate, partial in (
        (
            lambda a, b, x: expansions.betainc_by_shape(a, b, x, 1 - x),
            lambda a, b, x: beta_density(a, b, x) * (np.log(x) + _psi_difference(a, b)),
        ),
        (
            lambda a, b, x: -expansions.betainc_by_shape(b, a, 1 - x, x),
            lambda a, b, x: beta_density(a, b, x) * (np.log1p(-x) + _psi_difference(b, a)),
        ),
    )
)
_student_by_df = Special(
    expansions.stdtr_by_degrees,
    "stdtr, once differentiated in df,",
    df=None,
    t=lambda df, t: _student_density(df, t) * _student_score(df, t),
)


def _define_incomplete(gamma: str, beta: str, sign: int) -> None:
    """The functions or their complements, and their inverses."""
    _define(gamma, a=lambda a, x: sign * _gamma_by_a(a, x), x=lambda a, x: sign * gamma_density(a, x))
    _define(
        f"{gamma}inv",
        a=lambda a, out: -_gamma_by_a(a, out) / gamma_density(a, out),
        y=lambda a, out: sign / gamma_density(a, out),
    )
    _define(
        beta,
        a=lambda a, b, x: sign * _beta_by_a(a, b, x),
        b=lambda a, b, x: sign * _beta_by_b(a, b, x),
        x=lambda a, b, x: sign * beta_density(a, b, x),
    )
    _define(
        f"{beta}inv",
        a=lambda a, b, out: -_beta_by_a(a, b, out) / beta_density(a, b, out),
        b=lambda a, b, out: -_beta_by_b(a, b, out) / beta_density(a, b, out),
        y=lambda a, b, out: sign / beta_density(a, b, out),
    )


def _log_tail(tail: Any, other: Any, **partials: Any) -> Special:
    """The logarithm of a probability, whose reciprocal may overflow where the `partials` of the logarithm do not."""

    def evaluate(*operands: Any) -> Any:
        p = tail(*operands)
        return np.where(p > 0.5, np.log1p(-other(*operands)), np.log(p))

    return Special(evaluate, f"the logarithm of {tail.__name__}", **partials)


def _log_incomplete(gamma: tuple[Any, Any], beta: tuple[Any, Any], sign: int) -> tuple[Special, Special]:
    return (
        _log_tail(
            *gamma,
            a=lambda a, x: sign * _gamma_by_a(a, x) / gamma[0](a, x),
            x=lambda a, x: sign * gamma_density(a, x) / gamma[0](a, x),
        ),
        _log_tail(
            *beta,
            a=lambda a, b, x: sign * _beta_by_a(a, b, x) / beta[0](a, b, x),
            b=lambda a, b, x: sign * _beta_by_b(a, b, x) / beta[0](a, b, x),
            x=lambda a, b, x: sign * beta_density(a, b, x) / beta[0](a, b, x),
        ),
    )


log_gammainc, log_betainc = _log_incomplete((sc.gammainc, sc.gammaincc), (sc.betainc, sc.betaincc), 1)
log_gammaincc, log_betaincc = _log_incomplete((sc.gammaincc, sc.gammainc), (sc.betaincc, sc.betainc), -1)
log_stdtr = _log_tail(
    sc.stdtr,
    lambda df, t: sc.stdtr(df, -t),
    df=lambda df, t: _student_by_df(df, t) / sc.stdtr(df, t),
    t=lambda df, t: _student_density(df, t) / sc.stdtr(df, t),
)
_define_incomplete("gammainc", "betainc", 1)
_define_incomplete("gammaincc", "betaincc", -1)
_define("stdtr", df=lambda df, t: _student_by_df(df, t), t=lambda df, t: _student_density(df, t))
_define(
    "stdtrit",
    df=lambda df, out: -_student_by_df(df, out) / _student_density(df, out),
    p=lambda df, out: 1 / _student_density(df, out),
)

# Bessel functions. The mean of the neighbouring orders needs no division, and so holds at zero.


def _define_cylinder(name: str, below: float, above: float, **entry: Any) -> None:
    """The partial is `below` and `above` times the neighbouring orders."""
    f = getattr(sc, name)
    _define(name, v=None, x=lambda v, x: below * f(v - 1, x) + above * f(v + 1, x), **entry)


def _scaled(near: Any, sign: int, v: Any, x: Any, out: Any) -> Any:
    """The partial of ``ive`` (`sign` 1) or ``kve`` (-1). The formula `near` cancels for large x, unlike the series."""
    term, size = (4 * v * v - 1) / 8, abs(x)
    far = out * (sign * term / size + term / (size * size) - 0.5) / x
    return near if x.dtype.kind == "c" else np.where(size > 1e4 * (1 + abs(v)), far, near)


def _ive_partial(v: Any, x: Any, out: Any) -> Any:
    return _scaled((sc.ive(v - 1, x) + sc.ive(v + 1, x)) / 2 - np.sign(x) * out, 1, v, x, out)


for _name in ("jv", "yv", "yn", "hankel1", "hankel2"):
    _define_cylinder(_name, 0.5, -0.5)
for _name in ("jve", "yve"):
    _define_cylinder(_name, 0.5, -0.5, holomorphic=False)
for _name in ("kv", "kn"):
    _define_cylinder(_name, -0.5, -0.5)
_define_cylinder("iv", 0.5, 0.5)
_define("ive", v=None, x=_ive_partial, holomorphic=False)
_define(
    "kve", v=None, x=lambda v, x, out: _scaled(out - (sc.kve(v - 1, x) + sc.kve(v + 1, x)) / 2, -1, v, x, out)
)
_define("j0", x=lambda x: -sc.j1(x))
_define("j1", x=lambda x: (sc.j0(x) - sc.jv(2.0, x)) / 2)
_define("y0", x=lambda x: -sc.y1(x))
_define("y1", x=lambda x, out: sc.y0(x) - out / x)
_define("i0", x=lambda x: sc.i1(x))
_define("i1", x=lambda x: (sc.i0(x) + sc.iv(2.0, x)) / 2)
_define("i0e", x=lambda x, out: _scaled(sc.i1e(x) - np.sign(x) * out, 1, 0, x, out))
_define("i1e", x=lambda x, out: _ive_partial(1.0, x, out))
_define("k0", x=lambda x: -sc.k1(x))
_define("k1", x=lambda x, out: -sc.k0(x) - out / x)
_define("k0e", x=lambda x, out: _scaled(out - sc.k1e(x), -1, 0, x, out))
_define("k1e", x=lambda x, out: _scaled(out - sc.k0e(x) - out / x, -1, 1, x, out))
_define_results(
    "airy",
    lambda x: sc.airy(x)[1],
    lambda x: x * sc.airy(x)[0],
    lambda x: sc.airy(x)[3],
    lambda x: x * sc.airy(x)[2],
)


def _define_spherical(name: str, below: int, above: int) -> None:
    def partial(n: Any, z: Any) -> Any:
        return (below * n * f(np.maximum(n - 1, 0), z) + above * (n + 1) * f(n + 1, z)) / (2 * n + 1)

    original = getattr(sc, name)
    f = Special(lambda n, z: original(n.astype(int), z), name, like=sc.jv, n=None, z=partial)
    register(
        sc,
        {
            name: lambda n, z, derivative=False: (
                partial(np.asanyarray(n) if type(n) is list else n, z) if derivative else f(n, z)
            )
        },
    )


_define_spherical("spherical_jn", 1, -1)
_define_spherical("spherical_yn", 1, -1)
_define_spherical("spherical_in", 1, 1)
_define_spherical("spherical_kn", -1, -1)

# Integrals and hypergeometric functions


@functools.cache
def lambertw(branch: int, tolerance: float) -> Special:
    evaluate = functools.partial(sc.lambertw, k=branch, tol=tolerance)
    return Special(evaluate, "lambertw", like=sc.wofz, z=lambda out: np.exp(-out) / (1 + out))


def _delta(phi: Any, m: Any) -> Any:
    return np.sqrt(1 - m * np.sin(phi) ** 2)


def _carlson(power: int) -> Special:
    """The integral of ``sin(t)**2 / delta(t)**power``, for 1 or 3. Legendre's forms would cancel for small m."""

    def quarter(sine: Any, cosine: Any, m: Any) -> Any:
        ends = (1 - m * sine**2, 1) if power == 1 else (1, 1 - m * sine**2)
        return sine**3 * sc.elliprd(cosine**2, *ends) / 3

    def evaluate(phi: Any, m: Any) -> Any:
        turns = np.round(phi / np.pi)
        whole = np.where(turns == 0, 0, 2 * turns * quarter(1, 0, m))
        return whole + quarter(np.sin(phi - turns * np.pi), np.cos(phi), m)

    name = "ellipkinc or ellipeinc, once differentiated in m,"
    return Special(evaluate, name, phi=lambda phi, m: np.sin(phi) ** 2 / _delta(phi, m) ** power, m=None)


_SECOND_KIND, _FIRST_KIND = _carlson(1), _carlson(3)

_define("exp1", x=lambda x: -np.exp(-x) / x)
_define("expi", x=lambda x: np.exp(x) / x)
_define("expn", n=None, x=lambda n, x, out: np.where(n == 0, -out * (1 + 1 / x), -sc.expn(n - 1, x)))
_define("exprel", x=lambda x: sc.hyp1f1(2.0, 3.0, x) / 2)
_define_results("sici", lambda x: implementation_of(sc.spherical_jn)(0, x), lambda x: np.cos(x) / x)
_define("hyp0f1", v=None, z=lambda v, z: sc.hyp0f1(v + 1, z) / v)
_define("hyp1f1", a=None, b=None, x=lambda a, b, x: a / b * sc.hyp1f1(a + 1, b + 1, x))
_define("hyp2f1", a=None, b=None, c=None, z=lambda a, b, c, z: a * b / c * sc.hyp2f1(a + 1, b + 1, c + 1, z))
_define("ellipk", m=lambda m: sc.hyp2f1(1.5, 1.5, 2.0, m) * (math.pi / 8))
_define("ellipe", m=lambda m: sc.hyp2f1(0.5, 1.5, 2.0, m) * (-math.pi / 8))
_define("ellipeinc", phi=_delta, m=lambda phi, m: _SECOND_KIND(phi, m) / -2)
_define("ellipkinc", phi=lambda phi, m: 1 / _delta(phi, m), m=lambda phi, m: _FIRST_KIND(phi, m) / 2)

# Orthogonal polynomials. The partial of each is one of a degree less.


def _of_degree(n: Any, partial: Any) -> Any:
    return np.where(n > 0, partial, np.where(n == 0, 0, np.nan).astype(partial.dtype))


_define("eval_legendre", n=None, x=lambda n, x: _of_degree(n, sc.eval_gegenbauer(n - 1, 1.5, x)))
_define("eval_chebyt", n=None, x=lambda n, x: n * sc.eval_chebyu(n - 1, x))
_define("eval_chebyu", n=None, x=lambda n, x: _of_degree(n, 2 * sc.eval_gegenbauer(n - 1, 2.0, x)))
_define("eval_hermite", n=None, x=lambda n, x: _of_degree(n, 2 * n * sc.eval_hermite(n - 1, x)))
_define("eval_hermitenorm", n=None, x=lambda n, x: _of_degree(n, n * sc.eval_hermitenorm(n - 1, x)))
_define("eval_laguerre", n=None, x=lambda n, x: _of_degree(n, -sc.eval_genlaguerre(n - 1, 1.0, x)))
_define(
    "eval_genlaguerre",
    n=None,
    alpha=None,
    x=lambda n, alpha, x: _of_degree(n, -sc.eval_genlaguerre(n - 1, alpha + 1, x)),
)
_define(
    "eval_gegenbauer",
    n=None,
    alpha=None,
    x=lambda n, alpha, x: _of_degree(n, 2 * alpha * sc.eval_gegenbauer(n - 1, alpha + 1, x)),
)
_define(
    "eval_jacobi",
    n=None,
    alpha=None,
    beta=None,
    x=lambda n, alpha, beta, x: _of_degree(
        n, (n + alpha + beta + 1) / 2 * sc.eval_jacobi(n - 1, alpha + 1, beta + 1, x)
    ),
)
