"""Ways of losing a derivative. Each either keeps it or is refused, with adoption and without."""

import array
import copy
import ctypes
import decimal
import fractions
import functools
import io
import json
import logging
import math
import pickle
import statistics
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, optimize, sparse

import dualarray as xp
from tests.numpy.adoption.checks import POINT, differences

WORK = np.zeros(3)
RECORDS = np.zeros(1, [("a", float)])


def written(target, key, value):
    target[key] = value
    return target


def added(target, value):
    target *= 0
    target += value
    return target


def saved(x):
    np.save(file := io.BytesIO(), x)
    return np.load(io.BytesIO(file.getvalue()))


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


KEPT = {
    "tolist": lambda x: sum(x.tolist()),
    "item": lambda x: x.item(1),
    "copy": lambda x: copy.deepcopy([x])[0],
    "round": lambda x: round(x[0], 2) + round(x[1]) + x.round(2) + int(x[2]) + math.floor(x[1]),
    "object element": lambda x: written(np.empty(1, object), 0, x[0])[0],
    "string remainder": lambda x: x[1] % 0.5 + 2.0 % x[1],
}
KEPT_IF_ADOPTED = {
    "float": lambda x: float(x[0]) + complex(x[1]).real + math.exp(x[2]),
    "asarray": lambda x: np.asarray(x) + np.array([x[0], 1, 2]) + np.float64(x[1]),
    "element of zeros": lambda x: written(np.zeros(3), 0, x[0]),
    "full_like": lambda x: np.full_like(np.ones(3), x[0]) + np.full(3, x[1]),
    "fromiter": lambda x: np.fromiter(x, float),
    "statistics": lambda x: statistics.fmean(x) + statistics.variance(x),
}
RISKY = {
    "object array": lambda x: np.array([x[0], x[1]], dtype=object).sum(),
    "object cast": lambda x: np.asarray(x, dtype=object).sum(),
    "object to float": lambda x: written(np.empty(1, object), 0, x[0]).astype(float),
    "object product": lambda x: (np.ones(3, object) * x).sum(),
    "frompyfunc": lambda x: np.frompyfunc(lambda a: 2 * a, 1, 1)(x).sum(),
    "vectorize": lambda x: np.vectorize(lambda a: a * x[0])(WORK * 0 + 1),
    "global element": lambda x: written(WORK, 0, x[0])[0],
    "global slice": lambda x: written(WORK, slice(None), x),
    "global list": lambda x: written(WORK, slice(None), list(x)),
    "global view": lambda x: written(np.asarray(WORK).reshape(1, 3), 0, x),
    "flat": lambda x: written(WORK.flat, 0, x[0])[0],
    "global sum": lambda x: added(WORK, x),
    "global through asarray": lambda x: (written(np.asarray(WORK), 0, x[0]), WORK)[1],
    "global through asanyarray": lambda x: (written(np.asanyarray(WORK, float), 0, x[0]), WORK)[1],
    "global through array": lambda x: (written(np.array(WORK, copy=None), 0, x[0]), WORK)[1],
    "global made contiguous": lambda x: (written(np.ascontiguousarray(WORK), 0, x[0]), WORK)[1],
    "global through ravel": lambda x: (written(np.ravel(WORK), 0, x[0]), WORK)[1],
    "global through reshape": lambda x: (written(np.reshape(WORK, (1, 3)), 0, x), WORK)[1],
    "global through atleast_1d": lambda x: (written(np.atleast_1d(WORK), 0, x[0]), WORK)[1],
    "global through split": lambda x: (written(np.split(WORK, 3)[0], 0, x[0]), WORK)[1],
    "global through astype": lambda x: (written(WORK.astype(float, copy=False), 0, x[0]), WORK)[1],
    "global through real": lambda x: (written(np.real(WORK), 0, x[0]), WORK)[1],
    "global rows": lambda x: ([written(row, 0, x[0]) for row in WORK[None]], WORK)[1],
    "global by index": lambda x: (written(WORK[None][np.argmax(x) - 1], 0, x[0]), WORK)[1],
    "global fill": lambda x: WORK.fill(x[0]) or WORK,
    "global put": lambda x: WORK.put([0], x[0]) or WORK[0],
    "global sort": lambda x: np.copyto(WORK, x) or WORK,
    "global out": lambda x: (np.exp(x, out=WORK), WORK)[1],
    "global out of a method": lambda x: (np.eye(3).dot(x, out=WORK), WORK)[1],
    "global at": lambda x: np.add.at(written(WORK, ..., 0), [0], x[0]) or WORK,
    "record": lambda x: written(RECORDS, 0, (x[0],))["a"],
    "integers": lambda x: written(np.zeros(3, int), 0, 10 * x[0] + 0.5),
    "full_like of integers": lambda x: np.full_like(np.arange(3), 10 * x[0] + 0.5),
    "masked": lambda x: np.ma.masked_less(x, 0.5).sum(),
    "view": lambda x: x.view(np.int64).view(np.float64),
    "bytes": lambda x: np.frombuffer(x.tobytes()),
    "memoryview": lambda x: memoryview(x)[0],
    "ctypes": lambda x: ctypes.c_double(x[0]).value,
    "pointer": lambda x: x.ctypes.data_as(ctypes.POINTER(ctypes.c_double))[0],
    "struct": lambda x: struct.unpack("d", struct.pack("d", x[0]))[0],
    "array module": lambda x: array.array("d", x)[0],
    "fraction": lambda x: float(fractions.Fraction(x[0])),
    "ratio": lambda x: np.divide(*x[0].as_integer_ratio()),
    "decimal": lambda x: float(decimal.Decimal(x[0])),
    "geometric mean": lambda x: statistics.geometric_mean(x),
    "json": lambda x: json.loads(json.dumps(x.tolist())),
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "file": saved,
    "dlpack": lambda x: np.from_dlpack(x),
    "cache": lambda x: functools.cache(lambda a: a * a)(x[0]),
    "set": lambda x: sum(set(x)),
    "thread": lambda x: in_a_thread(lambda: math.exp(x[0])),
    "compiled solver": lambda x: optimize.brentq(lambda a: a - x[0], 0, 1, xtol=1e-15),
    "compiled quadrature": lambda x: integrate.quad(lambda a: a * x[0], 0, 1)[0],
    "spline": lambda x: interpolate.CubicSpline([0, 1, 2], x)(0.5),
    "sparse": lambda x: sparse.eye(3).tocsr() @ x,
}
TEXT = {
    "str": lambda x: float(str(x[0])),
    "format": lambda x: float(f"{x[0]}"),
    "digits": lambda x: float(f"= {x[0]:.17e}"[2:]),
    "percent": lambda x: float("%.17e" % x[0]),  # noqa: UP031
    "repr": lambda x: float(repr(x[0].item())),
    "numpy": lambda x: np.float64(str(x[0])),
}


def check(leak):
    f = lambda x: np.sum(leak(x)) + x[2]
    assert_allclose(xp.grad(f)(np.array(POINT)), differences(f, np.array(POINT)), rtol=1e-6, atol=1e-8)


def refusal(leak):
    try:
        check(leak)
    except (TypeError, ValueError, AttributeError, BufferError, struct.error) as error:
        return error
    return None


@pytest.mark.parametrize("adopt", [True, False])
@pytest.mark.parametrize("name", [*KEPT, *KEPT_IF_ADOPTED, *RISKY])
def test_none_is_silently_wrong(name, adopt):
    with xp.config(adopt=adopt):
        error = refusal({**KEPT, **KEPT_IF_ADOPTED, **RISKY}[name])
    if name in KEPT or (adopt and name in KEPT_IF_ADOPTED):
        assert error is None
    elif name.startswith(("global", "compiled")):
        assert error is None or (isinstance(error, xp.DerivativeError) and "test_leaks.py:" in str(error))


@pytest.mark.parametrize("name", TEXT)
def test_text_is_not_read_back_as_a_constant(name):
    with pytest.raises((xp.DerivativeError, ValueError), match=r"test_leaks\.py:\d+|DualArray"):
        check(TEXT[name])


@pytest.mark.parametrize("adopt", [True, False])
def test_printing_is_harmless(adopt, caplog):
    def f(x):
        line = "%.2f"
        line %= x[2]
        logging.getLogger(__name__).warning("loss %.1e", x[0])
        texts = [f"{x[0]:.3f}", "%.3f %d" % (x[0], x[1]), "{:g}".format(x[1]), line, str(x[0]), f"{x}"]  # noqa: UP031, UP032
        return x[0] * float("0.4"), texts

    with xp.config(adopt=adopt):
        gradient, texts = xp.grad(f, has_aux=True)(np.array(POINT))
    assert texts == f(np.array(POINT))[1] and caplog.messages == ["loss 4.0e-01"] * 2
    assert_allclose(gradient, [0.4, 0, 0])
