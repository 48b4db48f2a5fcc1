"""The special functions and distributions in mpmath, each with the range of every argument.

An argument whose range is a tuple has no derivative. A range goes out to the tails, and has whole numbers in it.
"""

import mpmath as mp

TINY, HUGE = [1e-12, 1e-5], [1e3, 1e6, 1e10]
POSITIVE = [*TINY, 0.3, 1.0, 2.0, 7.5, 30.0, 200.0, *HUGE]
REAL = [0.0, *POSITIVE, *[-x for x in POSITIVE]]
MODERATE = [x for x in REAL if abs(x) <= 200]
UNIT = [1e-200, *TINY, 0.3, 0.5, 0.9, 1 - 1e-6]
SHAPE = [1e-3, 0.5, 1.0, 2.0, 30.0, 1e3]
LARGE_SHAPE = [*SHAPE, 1e6, 1e10]
ORDER = (0.0, 1.0, 2.5, 10.0)
DEGREE = (0, 1, 2, 7)
BELOW_ONE = [-1e6, -3.0, -1e-9, 0.0, 1e-9, 0.5, 1 - 1e-8]
INTERVAL = [-1.0, -0.4, 0.0, 1e-9, 1.0, 3.0]
AROUND_INTEGERS = [-3.0, -2.5, -1.0, 0.0, 1e-6, 1.0, 2.0, 5.5, 40.0, 1e8]


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True) if x < a else 1 - upper_gamma(a, x)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True) if x >= a else 1 - lower_gamma(a, x)


def lower_beta(a, b, x):
    return (
        mp.betainc(a, b, 0, x, regularized=True)
        if x < a / (a + b)
        else 1 - mp.betainc(b, a, 0, 1 - x, regularized=True)
    )


def student(df, t):
    tail = lower_beta(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def spherical(cylinder, sign=1):
    return lambda n, x: sign * mp.sqrt(mp.pi / (2 * x)) * cylinder(n + mp.mpf(0.5), x)


def log_gamma(x):
    return mp.re(mp.loggamma(x))


def log_beta(a, b):
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


SPECIAL = {
    "erf": (mp.erf, REAL),
    "erfc": (mp.erfc, REAL),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), REAL),
    "erfi": (mp.erfi, MODERATE),
    "erfinv": (mp.erfinv, UNIT[1:]),
    "erfcinv": (lambda x: mp.erfinv(1 - x), UNIT[1:]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), REAL),
    "voigt_profile": (
        lambda x, s, g: mp.re(faddeeva((x + 1j * g) / (s * mp.sqrt(2)))) / (s * mp.sqrt(2 * mp.pi)),
        [0.0, 1.0, 6.0, 1e4],
        [1e-7, 0.1, 1.0, 1e3],
        [1e-3, 0.5, 1e3],
    ),
    "ndtr": (mp.ncdf, REAL),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)), REAL),
    "ndtri": (lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), UNIT[1:]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), MODERATE),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), MODERATE),
    "logit": (lambda p: mp.log(p / (1 - p)), UNIT),
    "entr": (lambda x: -x * mp.log(x), POSITIVE),
    "xlogy": (lambda x, y: x * mp.log(y), [0.0, -2.0, 1e6], POSITIVE),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [0.0, -2.0, 1e6], [0.0, -0.5, *POSITIVE]),
    "rel_entr": (lambda x, y: x * mp.log(x / y), LARGE_SHAPE, LARGE_SHAPE),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, LARGE_SHAPE, LARGE_SHAPE),
    "pseudo_huber": (lambda d, r: d * d * (mp.sqrt(1 + (r / d) ** 2) - 1), SHAPE, [0.0, 1e-6, -1.0, 1e6]),
    "boxcox": (lambda x, k: mp.expm1(k * mp.log(x)) / k, POSITIVE, [-2.0, 1e-12, 0.5, 3.0]),
    "boxcox1p": (lambda x, k: mp.expm1(k * mp.log1p(x)) / k, POSITIVE, [-2.0, 1e-12, 0.5, 3.0]),
    "gamma": (mp.gamma, [-170.5, -2.5, -1 + 1e-9, *POSITIVE]),
    "gammaln": (log_gamma, [-170.5, -2.5, -1 + 1e-9, *POSITIVE]),
    "rgamma": (mp.rgamma, [*MODERATE, -3.0, -100.0]),
    "psi": (mp.digamma, [-170.5, -2.5, -1 + 1e-9, *POSITIVE]),
    "polygamma": (lambda n, x: mp.psi(n, x), (1, 3), [-2.5, *POSITIVE]),
    "zeta": (mp.zeta, (1.5, 4.0), POSITIVE),
    "beta": (mp.beta, [-2.5, *LARGE_SHAPE], [-0.5, 1.5, *LARGE_SHAPE]),
    "betaln": (log_beta, LARGE_SHAPE, LARGE_SHAPE),
    "binom": (mp.binomial, AROUND_INTEGERS, [0.0, 1.0, 2.5, 3.0, 20.0]),
    "poch": (mp.rf, AROUND_INTEGERS, [-2.0, 0.0, 0.5, 1.0, 6.0]),
    "gammainc": (lower_gamma, SHAPE, POSITIVE),
    "gammaincc": (upper_gamma, SHAPE, POSITIVE),
    "betainc": (lower_beta, SHAPE, SHAPE, UNIT[2:]),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), SHAPE, SHAPE, UNIT[2:]),
    "stdtr": (student, [*SHAPE, 1e6], [-1e6, -30.0, -1.0, 1e-6, 2.0]),
    "j0": (lambda x: mp.besselj(0, x), MODERATE),
    "j1": (lambda x: mp.besselj(1, x), MODERATE),
    "y0": (lambda x: mp.bessely(0, x), POSITIVE[:-2]),
    "y1": (lambda x: mp.bessely(1, x), POSITIVE[:-2]),
    "i0": (lambda x: mp.besseli(0, x), MODERATE),
    "i1": (lambda x: mp.besseli(1, x), MODERATE),
    "k0": (lambda x: mp.besselk(0, x), POSITIVE),
    "k1": (lambda x: mp.besselk(1, x), POSITIVE),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), REAL[1:]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), REAL),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), POSITIVE),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), POSITIVE),
    "jv": (mp.besselj, ORDER, POSITIVE[:-2]),
    "yv": (mp.bessely, ORDER, POSITIVE[:-2]),
    "iv": (mp.besseli, ORDER, POSITIVE),
    "kv": (mp.besselk, ORDER, POSITIVE),
    "ive": (lambda v, x: mp.besseli(v, x) * mp.exp(-x), ORDER, POSITIVE),
    "kve": (lambda v, x: mp.besselk(v, x) * mp.exp(x), ORDER, POSITIVE),
    "spherical_jn": (spherical(mp.besselj), DEGREE, POSITIVE[:-2]),
    "spherical_yn": (spherical(mp.bessely), DEGREE, POSITIVE[:-2]),
    "spherical_in": (spherical(mp.besseli), DEGREE, POSITIVE),
    "spherical_kn": (spherical(mp.besselk), DEGREE, POSITIVE),
    "exp1": (mp.e1, POSITIVE),
    "expi": (mp.ei, MODERATE[1:]),
    "expn": (mp.expint, DEGREE, POSITIVE),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), REAL),
    "cosm1": (lambda x: mp.cos(x) - 1, MODERATE),
    "hyp0f1": (mp.hyp0f1, (0.5, 3.0), MODERATE),
    "hyp1f1": (mp.hyp1f1, (-2.0, 0.5), (1.5, 4.0), MODERATE),
    "hyp2f1": (mp.hyp2f1, (-2.0, 0.5), (1.0,), (1.5, 4.0), BELOW_ONE),
    "ellipk": (mp.ellipk, BELOW_ONE),
    "ellipe": (mp.ellipe, BELOW_ONE),
    "ellipkinc": (mp.ellipf, [0.0, 1e-6, 1.0, 5.0], BELOW_ONE),
    "ellipeinc": (mp.ellipe, [0.0, 1e-6, 1.0, 5.0], BELOW_ONE),
    "eval_legendre": (mp.legendre, DEGREE, INTERVAL),
    "eval_chebyt": (mp.chebyt, DEGREE, INTERVAL),
    "eval_chebyu": (mp.chebyu, DEGREE, INTERVAL),
    "eval_hermite": (mp.hermite, DEGREE, INTERVAL),
    "eval_laguerre": (lambda n, x: mp.laguerre(n, 0, x), DEGREE, INTERVAL),
    "eval_genlaguerre": (mp.laguerre, DEGREE, (0.5,), INTERVAL),
    "eval_gegenbauer": (
        lambda n, a, x: mp.rf(2 * a, n) / mp.rf(a + 0.5, n) * mp.jacobi(n, a - 0.5, a - 0.5, x, zeroprec=999),
        DEGREE,
        (1.5,),
        INTERVAL,
    ),
    "eval_jacobi": (mp.jacobi, DEGREE, (0.5,), (2.0,), INTERVAL),
}


def normal(z):
    return -z * z / 2 - mp.log(2 * mp.pi) / 2


def normal_mass(a, b):
    return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)


def by_hazard(hazard, *ranges):
    """The entry of the distribution whose survival function is ``exp(-hazard)``."""
    density = lambda z, *s: mp.log(mp.diff(lambda t: hazard(t, *s), z, relative=True)) - hazard(z, *s)
    return density, lambda *args: -mp.expm1(-hazard(*args)), lambda *args: mp.exp(-hazard(*args)), *ranges


def symmetric(log_density, cdf, *ranges):
    return log_density, cdf, lambda z, *shapes: cdf(-z, *shapes), *ranges


def log_choose(n, k):
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1)


FAR = [1e-9, 0.3, 1.0, 8.0, 42.0, 720.0, 1e5]
BOTH = [*FAR[1:], *[-x for x in FAR]]
FEW = [0.5, 2.0, 30.0]
COUNTS = (0, 3, 40, 1000)

#: For each: the log density, the distribution and survival functions or None, and the ranges of the point and shapes.
DISTRIBUTIONS = {
    "norm": symmetric(normal, mp.ncdf, BOTH),
    "lognorm": (
        lambda z, s: normal(mp.log(z) / s) - mp.log(z * s),
        lambda z, s: mp.ncdf(mp.log(z) / s),
        lambda z, s: mp.ncdf(-mp.log(z) / s),
        FAR,
        [0.1, 2.0],
    ),
    "halfnorm": (
        lambda z: normal(z) + mp.log(2),
        lambda z: mp.erf(z / mp.sqrt(2)),
        lambda z: 2 * mp.ncdf(-z),
        FAR,
    ),
    "truncnorm": (
        lambda z, a, b: normal(z) - mp.log(normal_mass(a, b)),
        lambda z, a, b: normal_mass(a, z) / normal_mass(a, b),
        lambda z, a, b: normal_mass(z, b) / normal_mass(a, b),
        [-42.0, 0.3, 8.0, 42.0],
        [-60.0, 0.0, 41.0],
        [1.0, 60.0],
    ),
    "skewnorm": (lambda z, a: normal(z) + mp.log(2 * mp.ncdf(a * z)), None, None, BOTH, [-3.0, 0.0, 0.5]),
    "t": symmetric(
        lambda z, df: -(df + 1) / 2 * mp.log1p(z * z / df) - mp.log(df) / 2 - log_beta(df / 2, 0.5),
        lambda z, df: student(df, z),
        BOTH,
        [*FEW, 1e3, 1e5],
    ),
    "gamma": (
        lambda z, a: (a - 1) * mp.log(z) - z - log_gamma(a),
        lambda z, a: lower_gamma(a, z),
        lambda z, a: upper_gamma(a, z),
        FAR,
        [1.0, *FEW, 1e3],
    ),
    "chi2": (
        lambda z, df: (df / 2 - 1) * mp.log(z / 2) - z / 2 - log_gamma(df / 2) - mp.log(2),
        lambda z, df: lower_gamma(df / 2, z / 2),
        lambda z, df: upper_gamma(df / 2, z / 2),
        [*FAR, 1440.0],
        FEW,
    ),
    "invgamma": (
        lambda z, a: -(a + 1) * mp.log(z) - 1 / z - log_gamma(a),
        lambda z, a: upper_gamma(a, 1 / z),
        lambda z, a: lower_gamma(a, 1 / z),
        [1 / 720, *FAR],
        FEW,
    ),
    "beta": (
        lambda z, a, b: (a - 1) * mp.log(z) + (b - 1) * mp.log1p(-z) - log_beta(a, b),
        lambda z, a, b: lower_beta(a, b, z),
        lambda z, a, b: lower_beta(b, a, 1 - z),
        [1e-9, 0.3, 0.6, 1 - 1e-6],
        [0.5, 1.0, 1e3],
        [1.0, 30.0, 1e8],
    ),
    "f": (
        lambda z, m, n: (
            (m / 2 - 1) * mp.log(z)
            + m / 2 * mp.log(m / n)
            - (m + n) / 2 * mp.log1p(m * z / n)
            - log_beta(m / 2, n / 2)
        ),
        lambda z, m, n: lower_beta(m / 2, n / 2, m * z / (m * z + n)),
        lambda z, m, n: lower_beta(n / 2, m / 2, n / (m * z + n)),
        [1e-5, *FAR[1:]],
        [2.0, 30.0],
        [0.5, 30.0],
    ),
    "laplace": symmetric(
        lambda z: -abs(z) - mp.log(2), lambda z: mp.exp(z) / 2 if z < 0 else 1 - mp.exp(-z) / 2, BOTH
    ),
    "logistic": symmetric(lambda z: -z - 2 * mp.log1p(mp.exp(-z)), lambda z: 1 / (1 + mp.exp(-z)), BOTH),
    "cauchy": symmetric(lambda z: -mp.log(mp.pi * (1 + z * z)), lambda z: mp.atan2(1, -z) / mp.pi, BOTH),
    "halfcauchy": (
        lambda z: mp.log(2 / mp.pi / (1 + z * z)),
        lambda z: mp.atan(z) * 2 / mp.pi,
        lambda z: mp.atan2(1, z) * 2 / mp.pi,
        FAR,
    ),
    "vonmises": (
        lambda z, k: k * mp.cos(z) - mp.log(2 * mp.pi * mp.besseli(0, k)),
        None,
        None,
        [0.0, 1e-4, 3.0],
        [0.0, 1e-9, 2.0, 1e3, 1e8],
    ),
    "invgauss": (lambda z, mu: normal((z / mu - 1) / mp.sqrt(z)) - 1.5 * mp.log(z), None, None, FAR, FEW),
    "expon": by_hazard(lambda z: z, FAR),
    "weibull_min": by_hazard(lambda z, c: z**c, FAR, [0.5, 1.0, 2.0]),
    "rayleigh": by_hazard(lambda z: z * z / 2, FAR),
    "pareto": by_hazard(lambda z, b: b * mp.log(z), FAR[3:], FEW),
    "lomax": by_hazard(lambda z, c: c * mp.log1p(z), FAR, FEW),
    "gompertz": by_hazard(lambda z, c: c * mp.expm1(z), FAR[:5], FEW),
    "fisk": by_hazard(lambda z, c: mp.log1p(z**c), FAR, FEW),
    "genpareto": by_hazard(lambda z, c: mp.log1p(c * z) / c if c else z, FAR, [-0.1, 0.0, 1e-9, 2.0]),
    "gumbel_l": by_hazard(mp.exp, [-720.0, -42.0, -1.0, 0.3, 6.6]),
    "gumbel_r": (
        lambda z: -z - mp.exp(-z),
        lambda z: mp.exp(-mp.exp(-z)),
        lambda z: -mp.expm1(-mp.exp(-z)),
        [-6.6, -1.0, 0.3, 42.0, 720.0],
    ),
    "genextreme": (
        lambda z, c: (1 - c) * (h := mp.log1p(-c * z) / c if c else -z) - mp.exp(h),
        lambda z, c: mp.exp(-mp.exp(mp.log1p(-c * z) / c if c else -z)),
        lambda z, c: -mp.expm1(-mp.exp(mp.log1p(-c * z) / c if c else -z)),
        [-3.0, 0.3, 8.0, 720.0],
        [-0.2, 0.0, 1e-9, 0.1],
    ),
    "poisson": (
        lambda k, mu: k * mp.log(mu) - mu - log_gamma(k + 1),
        lambda k, mu: upper_gamma(k + 1, mu),
        lambda k, mu: lower_gamma(k + 1, mu),
        COUNTS,
        FAR,
    ),
    "bernoulli": (lambda k, p: mp.log(p if k else 1 - p), lambda k, p: 1 - p, lambda k, p: p, (0,), UNIT),
    "binom": (
        lambda k, n, p: log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p),
        lambda k, n, p: lower_beta(n - k, k + 1, 1 - p),
        lambda k, n, p: lower_beta(k + 1, n - k, p),
        COUNTS,
        (50, 1030),
        UNIT[1:],
    ),
    "nbinom": (
        lambda k, n, p: log_choose(n + k - 1, k) + n * mp.log(p) + k * mp.log1p(-p),
        lambda k, n, p: lower_beta(n, k + 1, p),
        lambda k, n, p: lower_beta(k + 1, n, 1 - p),
        COUNTS,
        [*FEW, 1e8],
        [1e-5, 0.5, 1 - 4e-8],
    ),
    "geom": (
        lambda k, p: (k - 1) * mp.log1p(-p) + mp.log(p),
        lambda k, p: -mp.expm1(k * mp.log1p(-p)),
        lambda k, p: (1 - p) ** k,
        (1, 3, 1000),
        UNIT[1:],
    ),
    "betabinom": (
        lambda k, n, a, b: log_choose(n, k) + log_beta(k + a, n - k + b) - log_beta(a, b),
        None,
        None,
        (0, 3, 40),
        (40,),
        [0.5, 30.0, 1e8],
        [2.0, 1e8],
    ),
}
