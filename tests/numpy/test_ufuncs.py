"""Every ufunc of NumPy's and each of its methods, against NumPy and finite differences."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dualarray as xp
from dualarray.interop.numpy.ufuncs import ufunc_dispatch
from dualarray.interop.registry import implementation_of
from dualarray.ops.primitive import TABLE
from tests.checks import assert_same, check_first_derivatives, check_second_derivatives
from tests.ops.cases import between

UFUNCS = sorted({u for u in vars(np).values() if isinstance(u, np.ufunc)} - {np.isnat}, key=repr)
ELEMENTWISE = [u for u in UFUNCS if not u.signature]
COMPOSED = [u for u in ELEMENTWISE if u.__name__ not in TABLE]
BINARY = [u for u in ELEMENTWISE if (u.nin, u.nout) == (2, 1)]
FOLDED = [u for u in BINARY if "dd->d" in u.types]
INTEGRAL = (np.gcd, np.lcm, np.bitwise_count)
ROUNDED = (np.logaddexp2, np.deg2rad, np.radians, np.rad2deg, np.degrees)
MASK = np.array([[True, False, True], [False, False, True], [True, False, False], [True, False, True]])


def each(among):
    return pytest.mark.parametrize("ufunc", among, ids=lambda ufunc: ufunc.__name__)


@pytest.fixture(autouse=True)
def nothing_goes_to_numpy(monkeypatch, request):
    if "left_to_numpy" not in request.node.name:
        monkeypatch.setattr(
            ufunc_dispatch, "through_numpy", lambda name, *_: pytest.fail(f"{name} went to NumPy")
        )


def numbers(dtype, *shape, seed=0):
    """Between 0 and 4, but for a few negative ones among the signed integers."""
    x = between(0.3, 3.9, *shape, seed=seed)
    kind = np.dtype(dtype).kind
    return {"b": x > 1.5, "i": x - 1.4, "c": x + 1j * x[..., ::-1]}.get(kind, x).astype(dtype)


def agree(call, *args, ulps=16):
    """`call` gives on DualArrays what it gives on ndarrays, or fails in the same way."""
    ours = [xp.asarray(x) if isinstance(x, np.ndarray) else x for x in args]
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            expected = call(*[x.copy() if isinstance(x, np.ndarray) else x for x in args])
        except (TypeError, ValueError, IndexError, RuntimeError, OverflowError) as error:
            kinds = (TypeError, ValueError, IndexError, RuntimeError, OverflowError)
            with pytest.raises(next(kind for kind in kinds if isinstance(error, kind))):
                np.asarray(call(*ours))
            return
        got = call(*ours)
        for a, b in zip(got, expected, strict=True) if isinstance(expected, tuple) else [(got, expected)]:
            assert isinstance(a, xp.DualArray)
            assert_same(a, b, ulps, message=str(args))


def test_every_numeric_ufunc_is_implemented():
    assert all(map(implementation_of, UFUNCS))


@each(ELEMENTWISE)
def test_values_and_dtypes(ufunc):
    for dtypes in itertools.product("?bQefdD", repeat=ufunc.nin):
        agree(ufunc, *[numbers(dtype, 2 - k, 5, seed=k) for k, dtype in enumerate(dtypes)])
    for dtype, number in itertools.product("?Bif" if ufunc.nin == 2 else "", (True, 2, 2.5)):
        agree(ufunc, numbers(dtype, 5), number)
        agree(ufunc, number, numbers(dtype, 5))


def extremes(dtype):
    if np.dtype(dtype).kind == "i":
        info = np.iinfo(dtype)
        return np.array([0, 1, -2, 12, -18, 89, 55, info.max, info.min + 1], dtype)
    info = np.finfo(dtype)
    sizes = [
        0,
        0.5,
        1,
        1 - info.epsneg,
        2.75,
        1024 - 512 * info.eps,
        info.max,
        info.smallest_subnormal,
        np.inf,
    ]
    return np.array([*sizes, *np.negative(sizes), np.nan], dtype)


@each(sorted(set(COMPOSED) - {np.divmod, np.float_power}, key=repr))  # these follow the standard at infinity
def test_special_values(ufunc, path):
    for dtype in "dfebl" if path == "eager" else "l" if ufunc in INTEGRAL else "d":
        x = extremes(dtype)
        others = np.array([0, 3, -1074, -1075, 2097, -2098, 2**40]) if ufunc is np.ldexp else x
        if ufunc in (np.fmax, np.fmin):  # which zero they choose depends on the processor
            x = x[x != 0]
        elif ufunc is np.logaddexp2:  # whose result there is all rounding error
            x = others = x[x != -1]
        if dtype != "e" or ufunc is not np.logaddexp2:  # NumPy's passes through float32
            agree(ufunc, *(x[:, None], others)[: ufunc.nin], ulps=4 if ufunc in ROUNDED else 0)


@each([u for u in COMPOSED if u not in INTEGRAL])
def test_derivatives(ufunc):
    args = (between(-3, 3, 2, 3), between(0.5, 2, 3, seed=1))[: ufunc.nin]
    call = lambda *xs: ufunc(*xs) if ufunc.nout == 1 else ufunc(*xs)[0] + 0.5 * ufunc(*xs)[1]
    if ufunc is np.ldexp:
        call, args = lambda x: ufunc(x, [1, -3, 0]), args[:1]
    elif ufunc is np.float_power:
        args = (abs(args[0]), args[1])
    check_first_derivatives(call, args, call)
    check_second_derivatives(call, args)


def test_slopes_where_a_formula_could_lose_them():
    assert xp.grad(lambda x: np.fmod(x, 2.0) + np.modf(x)[0])(0.0) == 2
    assert xp.grad(lambda y: np.heaviside(0.0, y))(0.3) == 1
    assert xp.grad(lambda x: np.fmax(x, np.nan) + np.fmin(np.nan, x))(1.0) == 2
    assert_allclose(xp.hessian(lambda x: np.logaddexp2(x, 1.0))(1.0), np.log(2) / 4)


def test_integer_functions_under_vmap():
    x, y = np.array([7540113804746346429, -12]), np.array([4660046610375530309, 18])  # Euclid's worst case
    assert_array_equal(xp.vmap(np.gcd)(x, y), [1, 6])


@each(ELEMENTWISE)
def test_options(ufunc):
    def into(*arrays, **options):
        inputs, outs = arrays[: ufunc.nin], arrays[ufunc.nin :]
        returned = ufunc(*inputs, out=outs, **options)
        assert all(a is b for a, b in zip(returned if ufunc.nout > 1 else [returned], outs))
        return outs

    for dtype in "hd":
        inputs = [abs(numbers(dtype, 3, seed=k)) for k in range(ufunc.nin)]
        for wanted, casting in itertools.product("?lf", ("safe", "same_kind", "unsafe")):
            agree(lambda *xs: ufunc(*xs, dtype=wanted, casting=casting), *inputs)  # noqa: B023
        outs = [numbers("f", 4, 3)] * ufunc.nout
        agree(into, *inputs, *outs)
        agree(lambda *xs: into(*xs, where=MASK), *inputs, *outs)
        agree(lambda *xs: into(*xs, casting="no"), *inputs, *outs)
        agree(lambda *xs: into(*xs, where=MASK[:2]), *inputs, *outs)


def test_a_mask_guards_the_derivative_too(path):
    def ratios(x):
        return np.divide(1, x, out=2 * x, where=x != 0).sum() + np.sqrt(x, out=None, where=x > 0)[2]

    assert_allclose(xp.grad(ratios)(xp.asarray([0.0, -1.0, 4.0])), [2, -1, 0.1875])


def test_results_do_not_go_where_their_derivative_cannot():
    for write in (
        lambda x: np.exp(x, out=np.zeros(2)),
        lambda x: np.exp(x, out=xp.zeros(2, dtype=int), casting="unsafe"),
        lambda x: np.maximum.at(np.zeros(2), [0, 0], x),
        lambda x: np.multiply.at(xp.ones(2, dtype=int), [0, 0], x),
    ):
        with pytest.raises(xp.DerivativeError, match="test_ufuncs"):
            write(xp.dual(np.ones(2), np.ones((1, 2))))
    with pytest.raises(TypeError, match="out must be an array"):
        np.exp(1.0, out=xp.ones(2)[0])


def scattered(ufunc, target, key, *values):
    target = target * 1 if target.dtype != bool else target.copy()
    assert ufunc.at(target, key, *values) is None
    return target


KEY = [2, 0, 2, -2, 2, 1, 0]
METHODS = {
    "reduce": lambda u, x: u.reduce(x),
    "reduce all": lambda u, x: u.reduce(x, None, keepdims=True),
    "reduce one": lambda u, x: u.reduce(x[:1], 0),
    "reduce from": lambda u, x: u.reduce(x, -1, initial=2),
    "reduce where": lambda u, x: u.reduce(x, where=MASK, initial=1),
    "reduce where alone": lambda u, x: u.reduce(x, 1, where=MASK[0]),
    "reduce nothing": lambda u, x: u.reduce(x[:0]),
    "reduce no axis": lambda u, x: u.reduce(x, ()),
    "reduce a scalar": lambda u, x: u.reduce(x[0, 0]),
    "reduce as": lambda u, x: u.reduce(abs(x) + 1, 1, np.float32),
    "reduce into": lambda u, x: u.reduce(abs(x) + 1, 1, out=np.zeros_like(x[:, 0], np.float64)),
    "accumulate": lambda u, x: u.accumulate(x, 1),
    "accumulate far": lambda u, x: u.accumulate(x.reshape(-1)[: 11 if u not in STEEP else 3]),
    "accumulate all": lambda u, x: u.accumulate(x, None),
    "accumulate nothing": lambda u, x: u.accumulate(x[:0]),
    "outer": lambda u, x: u.outer(x[0], x[1:]),
    "reduceat": lambda u, x: u.reduceat(x, [0, 3, 1, 1, 2]),
    "reduceat columns": lambda u, x: u.reduceat(x, np.array([1]), -1),
    "reduceat nowhere": lambda u, x: u.reduceat(x, []),
    "at": lambda u, x: scattered(u, x[0], KEY[:4], x[:, 1]),
    "at rows": lambda u, x: scattered(u, x, [3, 1, 3], x[0]),
    "at pairs": lambda u, x: scattered(u, x, ([[0], [0]], [1, 2]), x[1:3, :2]),
    "at columns": lambda u, x: scattered(u, x, (slice(1, 3), [0, 2, 0]), 2),
    "at a slice": lambda u, x: scattered(u, x, slice(2), x[3]),
    "at a mask": lambda u, x: scattered(u, x, MASK, 1.5),
}
STEEP = (np.power, np.float_power, np.left_shift)


class ExplicitFold:
    """A ufunc that reduces ndarrays one pair of elements at a time.

    With AVX-512, NumPy's vector loops for these two read operands that the reduction has not yet written.
    """

    UFUNCS = (np.power, np.arctan2)

    def __init__(self, ufunc):
        self.ufunc = ufunc

    def __getattr__(self, name):
        return getattr(self.ufunc, name)

    def folded(self, method, x, result, *args, **options):
        """`result`, which gives the shape and the dtype, with the values of the fold."""
        if isinstance(x, xp.DualArray) or result.dtype.kind != "f" or not np.ndim(x):
            return result
        number = options.pop("dtype", None) or result.dtype.type
        pairwise = np.frompyfunc(lambda a, b: self.ufunc(number(a), number(b)), 2, 1)
        return np.asarray(getattr(pairwise, method)(x.astype(object), *args, **options), result.dtype)

    def reduce(self, x, axis=0, dtype=None, out=None, **options):
        result = self.ufunc.reduce(x, axis, dtype, out, **options)
        return self.folded("reduce", x, result, axis, **options, dtype=dtype)

    def reduceat(self, x, *args):
        return self.folded("reduceat", x, self.ufunc.reduceat(x, *args), *args)


def with_sound_oracle(ufunc):
    return ExplicitFold(ufunc) if ufunc in ExplicitFold.UFUNCS else ufunc


@each([u for u in BINARY if u is not np.ldexp])  # whose result cannot be its second operand
def test_methods(ufunc):
    for (name, method), dtype in itertools.product(METHODS.items(), "?id"):
        x = numbers(dtype, 4, 3)
        try:
            agree(partial(method, with_sound_oracle(ufunc)), abs(x) if ufunc in STEEP else x, ulps=256)
        except BaseException as error:
            error.add_note(f"{name}, {dtype}")
            raise


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.add.reduceat(x, [0, 4]),
        lambda x: np.add.reduceat(x, [-1]),
        lambda x: np.add.reduce(x, where=MASK[:2]),
        lambda x: np.add.reduce(x, where=MASK * 1.0),
        lambda x: np.add.reduce(x, initial=[1, 2, 3]),
        lambda x: np.add.reduce(x, out=x),
        lambda x: np.exp.reduce(x),
        lambda x: np.maximum.at(x, [0, 4], 1),
        lambda x: np.maximum.at(x, [0, 1], x),
    ],
)
def test_bad_calls_of_methods_fail_as_in_numpy(call):
    with pytest.raises((TypeError, ValueError, IndexError)):
        call(numbers("d", 4, 3))
    agree(call, numbers("d", 4, 3))


SMOOTH = ["reduce", "reduce where", "accumulate far", "outer", "reduceat", "at", "at pairs"]


@each([u for u in FOLDED if u not in (np.floor_divide, np.heaviside)])
def test_derivatives_of_methods(ufunc):
    call = lambda x: np.concatenate([METHODS[name](with_sound_oracle(ufunc), x).ravel() for name in SMOOTH])
    check_first_derivatives(call, (between(0.6, 1.7, 4, 3),), call)


@pytest.mark.parametrize(
    ("ufunc", "name"), [(np.maximum, "at"), (np.logaddexp, "reduce"), (np.divide, "reduceat")]
)
def test_methods_on_every_path(ufunc, name, path):
    x, call = between(0.6, 1.7, 4, 3), lambda x: METHODS[name](ufunc, x)
    value, gradient = xp.value_and_grad(lambda x: call(x).sum())(xp.asarray(x))
    assert_allclose(value, call(x).sum())
    with xp.config(device="cpu", fusion="off"):
        assert_allclose(gradient, xp.grad(lambda x: call(x).sum())(x))


@each([np.logaddexp, np.multiply, np.fmin])
def test_second_derivatives_and_batches_of_methods(ufunc):
    x = between(0.6, 1.7, 2, 4, 3)
    call = lambda x: np.concatenate([METHODS[name](with_sound_oracle(ufunc), x).ravel() for name in SMOOTH])
    check_second_derivatives(call, (x[0],))
    assert_allclose(xp.vmap(call)(x), [call(x[0]), call(x[1])])


def test_ties_share_the_derivative_equally():
    x, third = np.array([2.0, 1.0, 2.0, -np.inf, 2.0]), [1 / 3, 0, 1 / 3, 0, 1 / 3]
    for greatest in (
        lambda x: np.maximum.accumulate(x)[-1],
        lambda x: np.fmax.reduce(x),
        lambda x: np.maximum.reduceat(x, [0])[0],
        lambda x: scattered(np.maximum, x, [0, 0, 0, 0], x[1:])[0],
    ):
        assert_allclose(xp.grad(greatest)(x), third)


def test_a_start_has_a_derivative():
    assert xp.grad(lambda s: np.multiply.reduce(xp.asarray([2.0, 3.0]), initial=s))(5.0) == 6


@pytest.mark.parametrize("name", ["accumulate", "at"])
def test_associative_folds_take_logarithmically_many_operations(name, rng):
    def nodes(count):
        key = rng.integers(0, 3, count)
        call = np.maximum.accumulate if name == "accumulate" else lambda x: scattered(np.maximum, x, key, x)
        return len(xp.explain(xp.grad(lambda x: call(x).sum()), rng.random(count)).tape)

    assert nodes(1024) < 3 * nodes(32)


@each([u for u in ELEMENTWISE if (u.nin, u.nout) == (1, 1)])
def test_at_of_one_operand(ufunc):
    for dtype in "id":
        if not (dtype == "i" and "d->d" in ufunc.types and "i->i" not in ufunc.types):  # NaN has no integer
            agree(lambda x: scattered(ufunc, x, [1, 2, 1]), numbers(dtype, 4), ulps=256)


PRODUCTS = [
    ("matmul", (2, 3, 4), (4,), {}),
    ("matmul", (3, 4, 2), (2, 5, 4), {"axes": [(0, 1), (2, 1), (1, 0)]}),
    ("matmul", (3, 4), (4, 2), {"axis": 0}),
    ("vecdot", (3, 4), (4,), {}),
    ("vecdot", (3, 4), (3, 1), {"axis": 0, "keepdims": True}),
    ("vecdot", (3, 4), (4, 3), {"axes": [0, 1]}),
    ("vecdot", (3, 4), (4,), {"keepdims": True}),
    ("matvec", (2, 3, 4), (4,), {}),
    ("matvec", (4, 3), (4, 2), {"axes": [(1, 0), 0, 0]}),
    ("matvec", (4,), (4,), {}),
    ("vecmat", (2, 3), (3, 4), {}),
    ("vecmat", (3,), (4, 4), {}),
]


@pytest.mark.parametrize(("name", "left", "right", "options"), [p for p in PRODUCTS if hasattr(np, p[0])])
def test_products(name, left, right, options):
    call = lambda x, y: getattr(np, name)(x, y, **options)
    for dtype in "lD":
        agree(call, numbers(dtype, *left), numbers(dtype, *right, seed=1))


def test_every_product_has_a_case_and_a_derivative():
    assert {u.__name__ for u in UFUNCS if u.signature} <= {case[0] for case in PRODUCTS}
    for ufunc in set(UFUNCS) - set(ELEMENTWISE):
        check_first_derivatives(ufunc, (numbers("D", 3, 3), numbers("D", 3, 3, seed=1)), ufunc)


def test_an_ndarray_is_clipped_by_active_bounds():
    assert xp.grad(lambda s: np.arange(5.0).clip(s, 2 * s).sum())(1.6) == 4


def test_python_functions_get_elements_with_derivatives():
    branching = np.frompyfunc(lambda x, y: x * y if x > 0 else -x, 2, 1)
    x = np.array([2.0, -1.0, 3.0])
    assert_allclose(xp.grad(lambda x: branching(x, 5).sum())(x), [5, -1, 5])
    assert_allclose(xp.grad(lambda x: branching.accumulate(x)[1])(x), [-1, 2, 0])
    assert branching(xp.asarray(x), 5).dtype == object


def test_dates_and_strings_are_left_to_numpy():
    assert_array_equal(np.multiply(xp.arange(2), np.timedelta64(3, "s")), np.array([0, 3], "m8[s]"))
    assert_array_equal(np.equal(xp.dual(np.ones(2), np.ones((1, 2))), None), [False, False])
    with pytest.raises(xp.DerivativeError, match=r"numpy\.add"):
        xp.grad(lambda x: np.add(x, 1, dtype=object))(1.0)
