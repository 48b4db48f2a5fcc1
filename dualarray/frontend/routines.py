"""Functions of ``math`` and methods of numbers and dicts, as scalar Python. They are inlined like any helper."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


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


OF_INTEGERS: dict[Any, Callable[..., Any]] = {
    math.factorial: factorial,
    math.gcd: gcd,
    math.lcm: lcm,
    math.comb: comb,
    math.isqrt: isqrt,
    pow: modular_power,
}
