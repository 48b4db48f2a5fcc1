import functools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import assert_same, check_first_derivatives, check_second_derivatives, peak_bytes


def strict_exp(x):
    """Foreign code that takes nothing but NumPy's own types."""
    if x.__class__ not in (np.ndarray, np.float64):
        raise TypeError("expected an ndarray")
    return np.exp(x)


def with_slope(kind, function, slope):
    f = kind(function)
    if kind is xp.custom_jvp:
        f.defjvp(lambda x, t: (f(*x), slope(*x) * t[0]))
    else:
        f.defvjp(lambda x: (f(x), x), lambda x, g: (slope(x) * g,))
    return f


def foreign_vjp():
    f = xp.custom_vjp(strict_exp)
    f.defvjp(lambda x: (strict_exp(x),) * 2, lambda y, g: (y * np.log(strict_exp(g)),))
    return f


#: With each function, its slope. The first two have a slope that their bodies do not.
FUNCTIONS = {
    "jvp": (with_slope(xp.custom_jvp, xp.sin, xp.exp), np.exp),
    "vjp": (with_slope(xp.custom_vjp, xp.sin, xp.exp), np.exp),
    "foreign jvp": (with_slope(xp.custom_jvp, strict_exp, strict_exp), np.exp),
    "foreign vjp": (foreign_vjp(), np.exp),
}

summed = lambda f: lambda x: xp.sum(f(x))
looped = lambda f: lambda x: xp.scan(lambda c, x: (c, f(x)), 0.0, x, levels=2)[1]

#: Each finds the slopes of an elementwise function.
WAYS = {
    "grad": lambda f, x: xp.grad(summed(f))(x),
    "store": lambda f, x: xp.grad(summed(lambda x: f(x * 1) * 1), partials="store")(x),
    "jvp": lambda f, x: xp.jvp(f, (x,), (np.ones(3),))[1],
    "dual": lambda f, x: xp.sum(f(xp.dual(x, np.eye(3))).partials, axis=0),
    "jacfwd": lambda f, x: xp.sum(xp.jacfwd(f)(x), axis=0),
    "jacrev": lambda f, x: xp.sum(xp.jacrev(f)(x), axis=0),
    "sparse": lambda f, x: xp.sparse_jacobian(f)(x).diagonal(),
    "vmap of grad": lambda f, x: xp.vmap(xp.grad(f))(x),
    "grad of vmap": lambda f, x: xp.grad(summed(xp.vmap(f)))(x),
    "grad of two vmaps": lambda f, x: xp.grad(summed(lambda x: xp.vmap(xp.vmap(f))(x * np.ones((2, 1))) / 2))(
        x
    ),
    "jacfwd of vmap": lambda f, x: xp.sum(xp.jacfwd(xp.vmap(f))(x), axis=0),
    "checkpoint": lambda f, x: xp.grad(summed(xp.checkpoint(f)))(x),
    "scan": lambda f, x: xp.grad(summed(looped(f)))(x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_rule_is_honoured_on_every_path(name, path):
    (f, slope), x = FUNCTIONS[name], np.array([0.1, 0.5, -1.0])
    for way, slopes in WAYS.items():
        assert_allclose(slopes(f, xp.asarray(x)), slope(x), rtol=1e-12, err_msg=way)


def test_a_foreign_rule_for_tangents_serves_forward_mode_alone():
    f = xp.custom_jvp(strict_exp)
    f.defjvp(lambda x, t: (f(*x), strict_exp(*x) * np.log(strict_exp(*t))))
    assert_allclose(xp.jacfwd(f)(np.arange(3.0)), np.diag(np.exp(np.arange(3.0))))
    g = xp.custom_jvp(xp.sin)
    g.defjvp(lambda x, t: (g(*x), np.asarray(*t)))
    with xp.config(adopt=False), pytest.raises(xp.DerivativeError, match="would drop the derivative"):
        xp.grad(g)(1.0)


def test_rules_that_call_their_own_function_have_every_order(rng):
    @xp.custom_vjp
    def foreign(a, b):
        return scipy.linalg.solve(a, b)

    def backward(saved, g):
        a, x = saved
        y = foreign(xp.conj(a).T, g)
        return -y[:, None] * xp.conj(x), y

    foreign.defvjp(lambda a, b: (x := foreign(a, b), (a, x)), backward)

    native = xp.custom_jvp(lambda a, b: xp.linalg.solve(a, b))
    native.defjvp(lambda p, t: (x := native(*p), native(p[0], t[1] - t[0] @ x)))
    args = [rng.random((3, 3)) + 3 * np.eye(3), rng.random(3)]
    for f in (foreign, native):
        check_second_derivatives(f, args)
        check_first_derivatives(f, [x + 1j * x[::-1] / 2 for x in args])


def test_containers_keywords_and_arguments_without_derivatives():
    @functools.partial(xp.custom_vjp, nondiff_argnums=(1,))
    def f(p, mask, scale=2.0):
        return {"y": p["a"] * mask * scale, "count": xp.sum(p["a"] > 0)}

    def backward(mask, saved, g):
        assert (saved, int(g["count"])) == (("note", 3.0), 0)
        return {"a": 10 * mask * g["y"], "b": None}, None

    f.defvjp(lambda p, mask, scale: (f(p, mask, scale), ("note", scale)), backward)

    def loss(p):
        mask = np.array([1.0, 0.0])
        out = f(p, mask, scale=3.0)
        mask[:] = 7
        return xp.sum(out["y"]) * out["count"]

    gradient = xp.grad(loss)({"a": np.ones(2), "b": 1.0})
    assert (gradient["a"].tolist(), gradient["b"]) == ([20, 0], 0)

    g = xp.custom_jvp(lambda op, x, n=2: op(x) * n, nondiff_argnums=(0,))
    g.defjvp(lambda op, p, t: (g(op, *p), op(p[0]) * p[1] * t[0] + t[1]))
    assert xp.grad(lambda x: g(xp.square, x))(3.0) == 18


def test_a_rule_for_each_argument():
    f = xp.custom_jvp(lambda x, y, z: x * y + z)
    f.defjvps(lambda t, out, x, y, z: 2 * t, lambda t, out, x, y, z: out * t, None)
    assert xp.grad(f, (0, 1, 2))(2.0, 3.0, 1.0) == (2, 7, 0)
    assert xp.jvp(f, (2.0, 3.0, 1.0), (1.0, 1.0, 1.0)) == (7, 9)


def test_a_backward_rule_need_not_be_linear_in_reverse_mode():
    clipped = xp.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (xp.clip(g, -1.0, 1.0),))
    scales = np.array([0.5, 4.0, 9.0])
    each = lambda w: xp.vmap(lambda w, scale: clipped(w) * scale)(w * np.ones(3), scales)
    assert xp.grad(summed(each))(1.0) == 2.5
    assert_same(xp.jacobian(lambda w: clipped(w) * scales)(1.0), [0.5, 1, 1])
    with pytest.raises(xp.DerivativeError, match=r"is not linear, at .*test_custom\.py.* Use reverse mode"):
        xp.jvp(clipped, (1.0,), (4.0,))


@pytest.mark.parametrize("name", ["jvp", "vjp"])
def test_a_rule_fuses_and_is_replayed_rather_than_kept(name, rng):
    f, x = FUNCTIONS[name][0], rng.random(40_000)
    assert len(xp.explain(xp.grad(lambda x: xp.sum(f(2 * x) * x)), x).kernels) == 1
    loss = lambda x: xp.sum(xp.scan(lambda u, _: (f(u) / 3, None), x, length=64, levels=2)[0])
    assert peak_bytes(lambda: xp.grad(loss)(x)) < 30 * x.nbytes


def test_without_a_derivative_it_is_the_function():
    f = FUNCTIONS["foreign vjp"][0]
    assert type(f(np.zeros(2))) is np.ndarray
    assert_same(xp.vmap(f)(xp.zeros((2, 3))), np.ones((2, 3)))
    assert f.__name__ == "strict_exp"


def ruled(kind, *rule, function=lambda x: x, **options):
    f = kind(function, **options)
    if rule:
        (f.defjvp if kind is xp.custom_jvp else f.defvjp)(*rule)
    return lambda *args: xp.grad(lambda *args: xp.sum(f(*args)))(*(args or (np.ones(2),)))


def closing(kind):
    return lambda: xp.grad(lambda w: with_slope(kind, lambda x: x * w, xp.cos)(w))(1.0)


KEEP = lambda x: (x, None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (ruled(xp.custom_jvp), "give it one with defjvp"),
        (ruled(xp.custom_vjp), "give it one with defvjp"),
        (ruled(xp.custom_jvp, lambda x, t: x[0]), r"pair \(result, tangent\)"),
        (ruled(xp.custom_jvp, lambda x, t: (x[0], t)), "containers of the result"),
        (ruled(xp.custom_jvp, lambda x, t: (x[0], t[0][:1])), r"tangent must have shape \(2,\)"),
        (ruled(xp.custom_jvp, lambda x, t: (x[0], t[0] * t[0])), "multiply is not linear"),
        (ruled(xp.custom_jvp, lambda x, t: (x[0], xp.where(t[0] > 0, t[0], 0))), "greater is not linear"),
        (ruled(xp.custom_vjp, lambda x: x, None), "give it one with defvjp"),
        (ruled(xp.custom_vjp, KEEP, lambda _, g: g), r"write return \(g,\)"),
        (ruled(xp.custom_vjp, KEEP, lambda _, g: (g[0],)), r"cotangents\[0\] must have shape \(2,\)"),
        (ruled(xp.custom_vjp, KEEP, lambda _, g: ([g],)), "must follow the containers"),
        (ruled(xp.custom_vjp, KEEP, KEEP, nondiff_argnums=(0,)), "pass stop_gradient"),
        (closing(xp.custom_jvp), "closes over an array"),
        (closing(xp.custom_vjp), "closes over an array"),
        (lambda: xp.custom_jvp(lambda x, *, k: x)(1.0, k=1), r"keywords \['k'\]"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
