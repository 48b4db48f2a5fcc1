from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.checks import assert_same, peak_bytes


def plain_scan(step, carry, xs=None, length=None, levels=None):
    ys = []
    for x in [None] * length if xs is None else xs:
        carry, y = step(carry, x)
        ys.append(y.copy())
    return carry, xp.stack(ys)


def assert_same_derivatives(build, *args):
    """``build(scan, checkpoint)`` gives a loss, which must have the derivatives that it has without them."""
    ours, plain = build(xp.scan, xp.checkpoint), build(plain_scan, lambda f: f)
    everything = tuple(range(len(args)))
    for derivative in (
        lambda f: xp.grad(f, everything)(*args),
        lambda f: xp.grad(f, everything, partials="store")(*args),
        lambda f: xp.grad(lambda *args: xp.sum(xp.grad(f)(*args) ** 2), everything)(*args),
        lambda f: xp.hvp(f, args, args),
    ):
        for got, expected in zip(derivative(ours), derivative(plain), strict=True):
            assert_allclose(got, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("count", "levels"), [(1, 2), (2, 9), (7, 1), (7, 2), (7, 9), (16, 2), (16, 3), (28, 3)]
)
def test_any_length_with_closures_branches_and_writes(levels, count, rng):
    def build(scan, checkpoint):
        def loss(start, w, xs):
            log = xp.zeros(count)

            def step(carry, x):
                u, i, lagging = carry
                log[i] = xp.sum(u * x) + log[i // 2] / 2
                u[i % 3] += w[0] * x[0]
                u = xp.sin(u) * xp.cos(w) if u[0] > 0 else xp.where(u > -0.5, u * w, lagging)
                return (u, i + 1, lagging if i % 5 else u * 1), u[1:]

            (u, _, _), ys = scan(step, (start * 1, 0, w * 1), xs, levels=levels)
            return xp.sum(u) + xp.sum(ys**2) + xp.sum(log)

        return loss

    assert_same_derivatives(build, *(rng.standard_normal(shape) for shape in (3, 3, (count, 3))))


def test_nested_loops_and_checkpoints(rng):
    def build(scan, checkpoint):
        def loss(x, w):
            inner = lambda u, _: (checkpoint(lambda: xp.tanh(u * w) + xp.stop_gradient(u) * u)() / 2, u[0])
            outer = lambda u, _: scan(inner, u, length=4, levels=2)
            u, ys = checkpoint(lambda: scan(outer, x, length=5, levels=2))()
            return xp.sum(u) + xp.sum(ys)

        return loss

    assert_same_derivatives(build, rng.random(3), rng.random(3))


def test_nothing_is_read_late(path):
    def loss(x):
        table, offset, generator = np.ones(2), xp.ones(2), np.random.default_rng(0)
        for scale in (2.0, 3.0):
            x = xp.checkpoint(lambda x: x * table * scale * offset * generator.random())(x)  # noqa: B023
            table += 1
            offset[0] = 5
        return xp.sum(x)

    draws = np.random.default_rng(0).random(2).prod()
    assert_allclose(xp.grad(loss)(xp.ones(2)), 12 * draws * np.array([5, 1]))


def test_a_write_in_place_does_not_change_what_is_replayed():
    def loss(x):
        y = x * 1
        state = xp.zeros(20)

        @xp.checkpoint
        def change():
            y[0] = y[0] * y[1]
            state[0] = y[0]
            return xp.sum(y**2) + xp.sum(state * x)

        total = change()
        y[1] = state[1] = 7.0
        return total

    assert_allclose(xp.grad(loss)(np.arange(2.0, 22))[:2], [36 + 12, 24 + 6 + 4])


def test_values_without_a_derivative_can_leave_a_step():
    def f(x):
        signs = np.asarray(x > 0) * 2.0 - 1
        return xp.sum(x * signs * np.asarray(xp.floor(x))) + x[xp.argmax(x)] * float(xp.stop_gradient(x)[0])

    x = np.array([-1.5, 2.5])
    assert_same(xp.grad(xp.checkpoint(f))(x), [2, 0.5])
    with pytest.raises(xp.DerivativeError):
        xp.grad(xp.checkpoint(float))(1.0)


def test_an_exception_leaves_the_tape_sound():
    def f(x):
        kept = []
        with pytest.raises(ZeroDivisionError):
            xp.scan(lambda c, i: (kept.append(c * c) or kept[-1], 1 / int(i)), x, np.array([1, 0]))
        return kept[-1] * x

    assert xp.grad(f)(2.0) == 80


def test_a_pullback_can_be_called_again():
    _, pullback = xp.vjp(lambda x: xp.scan(lambda c, _: (c * x, c), x, length=9, levels=2)[1], 1.0)
    assert [pullback(np.eye(9)[i])[0] for i in (8, 2, 8)] == [9, 3, 9]


@pytest.mark.parametrize(("levels", "states", "fusion"), [(1, 64, "auto"), (2, 16, "auto"), (3, 12, "off")])
def test_memory_follows_the_levels(levels, states, fusion, rng):
    field, count = rng.random(33_000), 64

    def loss(start, rate):
        def step(carry, _):
            u, clock = carry
            fresh = xp.asarray(field) * 2
            u = xp.where((u > 0.5) & (clock > 0), xp.sin(u), u) * xp.exp(-rate / 100) + xp.tanh(fresh) / 100
            return (u, clock + 1), xp.sum(u)

        (u, _), totals = xp.scan(step, (start, np.zeros(len(field), np.float32)), length=count, levels=levels)
        return xp.sum(u) + xp.sum(totals)

    with xp.config(fusion=fusion):
        peak = peak_bytes(lambda: xp.grad(loss, (0, 1))(field, field))
    assert peak < (1.5 * states + 25) * field.nbytes  # the 25 are the arguments and the tape of one step


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f, x: xp.hvp(lambda x: xp.sum(f(x)), (x,), (x,)),
        lambda f, x: xp.grad(lambda x: xp.sum(xp.vmap(f)(x)))(x),
    ],
)
def test_the_memory_bound_holds_among_other_transforms(derivative, rng):
    x = rng.random((4, 4000))
    f = lambda x: xp.scan(lambda u, _: (xp.sin(u) * xp.cos(x), None), x, length=100, levels=2)[0]
    assert peak_bytes(lambda: derivative(f, x)) < 70 * x.nbytes


def test_threads_within_a_checkpoint(rng):
    def f(x):
        with ThreadPoolExecutor(3) as pool:
            return sum(pool.map(lambda i: xp.sum(xp.sin(x * i)), range(50)))

    x, counts = rng.random(4), np.arange(50)[:, None]
    assert_allclose(xp.grad(xp.checkpoint(f))(x), np.sum(counts * np.cos(counts * x), axis=0))


def test_a_checkpoint_keeps_only_what_it_reads(rng):
    def block(x):
        for _ in range(8):
            x = xp.sin(x)
        return x

    def loss(x, block):
        for _ in range(8):
            x = block(x)
        return xp.sum(x)

    x = rng.random(20_000)
    plain, lean = (peak_bytes(lambda f=f: xp.grad(loss)(x, f)) for f in (block, xp.checkpoint(block)))
    assert lean < plain / 3
    tape = xp.explain(xp.grad(xp.checkpoint(lambda x: xp.sum(block(x)))), x).tape
    assert [(node.kind, node.bytes_held) for node in tape] == [("checkpoint", x.nbytes)]


def test_results_follow_jax():
    step = lambda total, x: (total + x["a"], {"before": total, "nothing": None})
    xs = {"a": np.arange(3, dtype=np.float32)}
    total, ys = xp.scan(step, 0, xs, reverse=True)
    assert_same(total, np.float32(3))
    assert_same(ys["before"], np.array([3, 2, 0], np.float32))
    assert ys["nothing"] is None
    assert xp.scan(lambda c, _: (2 * c, None), 1.0, length=3) == (8.0, None)
    total, ys = xp.scan(lambda c, x: (c + x, x[:2] / x[0]), np.ones(3), np.ones((0, 3)))
    assert (total.tolist(), ys.shape) == ([1, 1, 1], (0, 2))


def test_a_carry_that_is_written_to_is_collected_as_it_was():
    def step(u, _):
        u += 1
        return u, u

    start = np.zeros(1)
    assert_same(xp.scan(step, start, length=2)[1], [[1.0], [2.0]])
    assert start == 0


X = np.ones(3)
SAME = lambda c, x: (c, x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: xp.scan(SAME, 0.0), ValueError, "give length"),
        (lambda: xp.scan(SAME, 0.0, length=-1), ValueError, "not negative"),
        (lambda: xp.scan(SAME, 0.0, {"a": X}, 2), ValueError, r"2 for length, 3 for xs\['a'\]"),
        (lambda: xp.scan(SAME, 0.0, (X, 1.0)), ValueError, r"xs\[1\] must be an array"),
        (lambda: xp.scan(SAME, 0.0, X, levels=0), ValueError, "levels must be"),
        (lambda: xp.scan(SAME, ["a"], X), TypeError, r"init\[0\] must be a number"),
        (lambda: xp.scan(lambda c, x: c, 0.0, X), TypeError, r"pair \(carry, y\)"),
        (lambda: xp.scan(lambda c, x: ([c], x), 0.0, X), TypeError, "containers of the initial carry"),
        (lambda: xp.scan(lambda c, x: ([c[0][1:]], x), [X], X), TypeError, r"carry\[0\] .* \(3,\) .* \(2,\)"),
        (lambda: xp.scan(lambda c, x: (c * x, x), np.ones(1, int), X), TypeError, "int64 .* float64"),
        (lambda: xp.scan(lambda c, x: (c + 1, X[:c]), 0, X), TypeError, r"y had shape \(0,\)"),
        (lambda: xp.checkpoint(1.0), TypeError, "needs a function"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
