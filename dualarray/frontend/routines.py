"""Functions of ``math`` and methods of numbers and dicts, as scalar Python. They are inlined like any helper."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

#: B(2k) / (2k (2k - 1)), the coefficients of Stirling's series, last first.
_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
#: From here on, the terms left out are below a rounding error.
_ASYMPTOTIC = 12


def _shifted(x: float) -> tuple[float, float, float]:
    """(y, p, s) such that gamma(x) = sqrt(2 pi) y**(y - 1/2) exp(s - y) / p, for x of at least one half."""
    product, series = 1.0, 0.0
    while x < _ASYMPTOTIC:
        product *= x
        x += 1
    for coefficient in _STIRLING:
        series = series / (x * x) + coefficient
    return x, product, series / x


def _sin_pi(x: float) -> float:
    """sin(pi x), accurate near its zeros."""
    nearest = (x + 0.5) // 1
    return math.sin(math.pi * (x - nearest)) * (1 - 2 * (nearest % 2))


def gamma(x: float) -> float:
    if x > 172:
        return math.inf
    y, product, series = _shifted(1 - x if x < 0.5 else x)
    root = y ** (0.5 * y - 0.25)
    value = math.sqrt(2 * math.pi) * math.exp(series) / product * (root * math.exp(-y)) * root
    return math.pi / (_sin_pi(x) * (value if x > -171 else math.inf)) if x < 0.5 else value


def lgamma(x: float) -> float:
    if math.isinf(x):
        return math.inf
    y, product, series = _shifted(1 - x if x < 0.5 else x)
    value = (y - 0.5) * math.log(y) - y + series + math.log(math.sqrt(2 * math.pi) / product)
    return math.log(math.pi) - math.log(abs(_sin_pi(x))) - value if x < 0.5 else value


def fsum(terms: tuple[float, ...]) -> Any:
    """The sum as if in twice the precision: each rounding error is found exactly, and they are summed apart."""
    total = lost = 0.0
    for term in terms:
        before, total = total, total + term
        added = total - before
        lost += (before - (total - added)) + (term - added)
    return total + np.where(np.isfinite(total), lost, 0.0)


def factorial(n: int) -> float:
    """A float, since 21! is already too much for an int64."""
    if n < 0:
        raise ValueError("factorial needs an integer that is not negative")
    product = 1.0
    for k in range(2, min(n, 171) + 1):
        product *= k
    return product


def gcd(*numbers: int) -> int:
    a = 0
    for b in numbers:
        while b:
            a, b = b, a % b
    return abs(a)


def lcm(*numbers: int) -> int:
    a = 1
    for b in numbers:
        a = abs(a // gcd(a, b) * int(b)) if a and b else 0
    return a


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("comb needs integers that are not negative")
    result = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        common = gcd(result, i)
        result = result // common * ((int(n) - i + 1) // (i // common))
    return result


def isqrt(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt needs an integer that is not negative")
    root = int(math.sqrt(n))  # rounding can make it one too large
    return root - (root * root > n)


def get(mapping: Any, key: Any, default: Any = None) -> Any:
    if key not in mapping:
        return default
    return mapping[key]


def is_integer(x: float) -> bool:
    return x % 1 == 0


def bit_length(n: int) -> int:
    count = 0
    for shift in (32, 16, 8, 4, 2, 1):
        if abs(n) >> count >> shift:
            count += shift
    return count + (n != 0)


def bit_count(n: int) -> int:
    count, n = 0, abs(n)
    while n:
        count, n = count + 1, n & (n - 1)
    return count


def modular_power(base: int, exponent: int, modulus: int) -> int:
    if exponent < 0:
        raise ValueError("pow with a modulus needs an exponent that is not negative")
    modulus = int(modulus)
    result, base = 1 % modulus, int(base) % modulus
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base, exponent = base * base % modulus, exponent >> 1
    return result


OF_FLOATS: dict[Any, Callable[..., Any]] = {math.gamma: gamma, math.lgamma: lgamma}
OF_INTEGERS: dict[Any, Callable[..., Any]] = {
    math.factorial: factorial,
    math.gcd: gcd,
    math.lcm: lcm,
    math.comb: comb,
    math.isqrt: isqrt,
    pow: modular_power,
}
