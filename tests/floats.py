"""Floats at which implementations differ, and errors in units of the last place."""

import mpmath
import numpy as np


def float_edges(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        1e-9,
        0.1,
        0.5,
        1,
        1.5,
        2,
        2.5,
        7,
        100,
        1e9,
        info.max,
        np.inf,
    ]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def any_floats(rng, dtype, count):
    """Evenly spread over the exponents, subnormals included, and of both signs."""
    info = np.finfo(dtype)
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp, count)
    return np.ldexp(rng.uniform(1, 2, count), exponents) * rng.choice([-1, 1], count)


def ulps_from(got, truths):
    """How far each float is from an mpmath number. Infinity counts as the float after the greatest."""
    info, errors = np.finfo(got.dtype), []
    top = mpmath.ldexp(1, info.maxexp)
    for value, truth in zip(got.tolist(), truths):
        if value != value:
            errors.append(np.inf)
            continue
        value, truth = (max(-top, min(top, mpmath.mpf(x))) for x in (value, truth))
        exponent = max(mpmath.frexp(truth)[1] - 1, info.minexp) if truth else info.minexp
        errors.append(float(mpmath.ldexp(abs(value - truth), info.nmant - exponent)))
    return np.array(errors)
