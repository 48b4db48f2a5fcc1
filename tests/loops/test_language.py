"""The kinds of Python that roll. Each gives plain Python's value and the gradient of the unrolled loop."""

import cmath
import collections
import itertools
import math
from unittest import mock

import numpy as np
import pytest
import scipy.linalg

import dualarray as xp
from dualarray.loops import sites
from tests.loops.rolling import always, assert_rolls_unseen, check, defined, never

P = np.array([0.5, 0.2])
DATA = np.random.default_rng(0).standard_normal(40)
State = collections.namedtuple("State", "x v")


def cholesky(p):
    a, factor = p[0] * np.outer(DATA[:6], DATA[:6]) + (6 + p[1]) * np.eye(6), np.zeros((6, 6))
    for i in range(6):
        for j in range(i):
            factor[i, j] = (a[i, j] - factor[i, :j] @ factor[j, :j]) / factor[j, j]
        factor[i, i] = np.sqrt(a[i, i] - np.dot(factor[i, :i], factor[i, :i]))
    return np.sum(factor)


def elimination(p):
    a = p[0] * DATA[:36].reshape(6, 6) + (6 + p[1]) * np.eye(6)
    for k in range(5):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(a**2)


def swapped_buffers(p):
    u, v = np.sin(np.arange(9.0)), np.zeros(9)
    first = u
    for _ in range(11):
        v[1:-1] = u[1:-1] + p[1] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u, v = v, u
    return np.sum(u**2) + np.sum(first)


class Pendulum:
    def __init__(self, gravity):
        self.gravity, self.angle, self.speed, self.history = gravity, 1.0, 0.0, []

    @property
    def acceleration(self):
        return -self.gravity * math.sin(self.angle) - 0.01 * self.speed

    def step(self, dt):
        self.speed += dt * self.acceleration
        self.angle += dt * self.speed
        self.history.append(self.angle)


def attributes(p):
    model = Pendulum(p[0])
    for _ in range(30):
        model.step(p[1])
    return np.mean(np.array(model.history) ** 2) + model.speed


def growing_list(p):
    x = [0.0, 0.1]
    for t in range(2, len(DATA)):
        x.append(p[0] * x[-1] + p[1] * x[t - 2] + DATA[t])
    return sum(v * v for v in x) / len(x)


def comprehension(p):
    return sum([(y - p[0] * math.exp(-p[1] * x)) ** 2 for x, y in zip(list(DATA), DATA[::-1]) if x > 0.1])


def enumerated_backwards(p):
    total = 0.0
    for count, x in enumerate(reversed(DATA), 1):
        total = p[0] * total + p[1] * x / count
    return total


def metropolis(p):
    rng, x, total = np.random.default_rng(0), p[0] * 1.0, 0.0
    for _ in range(40):
        y = x + p[1] * rng.normal(0, 4.0)
        if rng.uniform() < math.exp(0.5 * (x * x - y * y)):
            x = y
        total += x * x
    return total + rng.random()


def newton(x, a):
    for _ in range(50):
        step = (x**3 + x - a) / (3 * x * x + 1)
        x -= step
        if abs(step) < 1e-13:
            return x
    raise RuntimeError("no root")


def early_return(p):
    return sum(newton(1.0, p[0] * a + p[1]) for a in DATA)


def complex_numbers(p):
    z, path = 0.1 + 0.2j, np.zeros(20, complex)
    for k in range(20):
        z = 0.9 * z * cmath.exp(1j * p[0]) + p[1] / (1 + abs(z) ** 2)
        path[k] = z
    return np.sum(np.abs(path) ** 2)


def moving_window(p):
    y = np.zeros(len(DATA))
    for i in range(2, len(DATA)):
        y[i] = np.dot(p, DATA[i - 2 : i]) + 0.1 * np.mean(y[max(0, i - 9) : i])
    return y @ y


def alignment(p):
    above = [0.0] * 9
    for i in range(1, 9):
        row = [0.0] * 9
        for j in range(1, 9):
            row[j] = max(above[j] - p[1], row[j - 1] - p[1], above[j - 1] + p[0] * math.sin(i * j))
        above = row
    return above[-1]


def histogram(p):
    bins, count = np.zeros(5), 0
    for x in DATA:
        k = int(x * p[0] * 9)
        if 0 <= k < 5 and k != 2:
            bins[k] += x * p[1]
            count += 1
        elif k > 100:
            break
        else:
            continue
    else:
        count += 1
    return np.sum(bins**2) / count


def rates(s, p):
    return State(s.v, -p[0] * s.x - p[1] * s.v * abs(s.v))


def containers(p):
    s, path, clock = State(1.0, 0.0), [], {"t": 0.0}
    while clock["t"] < 2.05:
        middle = rates(State(*(x + 0.05 * dx for x, dx in zip(s, rates(s, p)))), p)
        s = State(s.x + 0.1 * middle.x, s.v + 0.1 * middle.v)
        clock["t"] += 0.1
        path.append((clock["t"], s.x))
    return s.v + path[-1][1] + len(path)


def library_functions(p):
    xs, y, rows = np.linspace(0, 5, 30), np.abs(DATA[:8]), []
    ys = np.sin(xs) * p[0]
    for _ in range(10):
        y = y + 0.1 * (
            np.interp(y, xs, ys) - p[1] * np.cumsum(y) / 8 + 0.1 * np.sort(y) - y[np.argmax(y)] / 9
        )
        rows.append(y)
    return np.stack(rows).mean()


def linear_algebra(p):
    cov, total = np.eye(3), 0.0
    for z in DATA[:30].reshape(10, 3):
        cov = p[0] * np.linalg.inv(cov + np.outer(z, z)) + p[1] * np.eye(3)
        total += z @ np.linalg.solve(cov, z) + np.log(np.linalg.det(cov)) + np.linalg.cholesky(cov)[2, 1]
    return total


def pairs(p):
    x, force = p[0] * DATA[:12].reshape(4, 3), np.zeros((4, 3))
    for i, j in itertools.product(range(4), repeat=2):
        if i != j:
            gap = x[j] - x[i]
            force[i] += gap / (np.linalg.norm(gap) ** 2 + p[1]) ** 1.5
    return np.sum(force**2)


def combinations(p):
    x, energy = p[0] * DATA[:7], 0.0
    for i, j in itertools.combinations(range(7), 2):
        energy += (i + 2 * j) / ((x[i] - x[j]) ** 2 + p[1])
    return energy


def objects_in_pairs(p):
    models = [Pendulum(p[0] + k) for k in range(3)]
    for _ in range(9):
        for a, b in itertools.permutations(models, 2):
            a.speed += p[1] * (b.angle - a.angle)
        for model in models:
            model.angle += 0.1 * (model.speed + model.acceleration)
    return sum(model.angle**2 for model in models)


def ratings(p):
    rating = {3: 0.0, 5: 0.1, 8: 0.2}
    for a, b in [(3, 5), (8, 3), (5, 8), (5, 3)] * 3:
        change = p[0] / (1 + math.exp(rating[a] - rating[b] + p[1]))
        rating[a] += change
        rating[b] -= change
    return rating[3] + 2 * rating[5] - rating[8]


def binomial_tree(p):
    values, up = np.maximum(1 - (1 + p[1]) ** np.arange(-12, 13, 2), 0), 1 + p[1]
    for i in range(11, -1, -1):
        held = p[0] * values[1 : i + 2] + (0.99 - p[0]) * values[: i + 1]
        values[: i + 1] = np.maximum(held, 1 - up ** np.arange(-i, i + 1, 2))
    return values[0]


def shrinking_array(p):
    values = np.abs(DATA[:14]) + p[1]
    for _ in range(11):
        values = np.log(p[0] * values[1:] + values[:-1] + 1)
    return values @ np.arange(3.0)


def shrinking_in_an_inner_loop(p):
    total = 0.0
    for t in np.linspace(0, 1, 6):
        points = p[1] * DATA[:24].reshape(12, 2)
        while len(points) > 1:
            points = p[0] * (1 - t) * points[:-1] + t * points[1:]
        total += np.sum(points[0] ** 2)
    return total


def complex_solves(p):
    state = np.array([1, 0j])
    for x in DATA[:9]:
        half = 0.1j * np.array([[p[0], x], [x, -p[1]]])
        state = np.linalg.solve(np.eye(2) + half, state - half @ state)
    return abs(state[1]) ** 2


def peak(p):
    path = [0.1]
    for x in DATA:
        path.append(p[0] * path[-1] + p[1] * x)
    return max(path) - 2 * min(np.array(path))


def checked_factorisation(p):
    cov = np.eye(2)
    for z in DATA[:20].reshape(10, 2):
        cov = p[0] * scipy.linalg.cho_solve(scipy.linalg.cho_factor(cov + np.outer(z, z)), cov) @ cov
        cov = (cov + cov.T) / 20 + p[1] * np.eye(2)
    return cov.sum()


PROGRAMS = [
    *(complex_solves, shrinking_array, shrinking_in_an_inner_loop),
    *(combinations, objects_in_pairs, ratings, binomial_tree, peak, checked_factorisation),
    *(cholesky, elimination, swapped_buffers, attributes, growing_list, comprehension, enumerated_backwards),
    *(metropolis, early_return, complex_numbers, moving_window, alignment, histogram, containers),
    *(library_functions, linear_algebra, pairs),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_rolled_loop_gives_what_python_gives(program):
    check(program, P)


@pytest.mark.parametrize("program", [attributes, early_return, histogram, alignment, cholesky])
def test_one_recording_serves_points_that_take_other_branches(program):
    step = xp.jit(xp.value_and_grad(program))
    with always():
        step(P)
    with mock.patch.object(sites.Run, "roll", side_effect=AssertionError("recorded again")), always():
        value, gradient = step(P * [1.7, 0.6])
    expected = xp.value_and_grad(program)(P * [1.7, 0.6])
    np.testing.assert_allclose([value, *gradient], [expected[0], *expected[1]], rtol=1e-9)


@pytest.mark.parametrize("program", [early_return, moving_window, histogram, cholesky])
@pytest.mark.parametrize(
    "transform",
    [xp.jacfwd, xp.hessian, lambda f: xp.grad(lambda p: np.sum(xp.grad(f)(p) ** 2))],
    ids=["forward", "hessian", "reverse twice"],
)
def test_every_transform_rolls(program, transform):
    assert_rolls_unseen(transform(program), P, rtol=1e-8)


WRITES = [
    "rest = rest[1:]; rest[0] += p[1] * i + rest[1]",
    "rest = rest[:-1]; whole[0] += rest[0] * p[1]",
    "rest = rest[1:] * 2; rest[-1] = p[1] * i",
    "part = whole[i:]; part[0] = p[1] * part[1]",
    "part = whole[i:]; part[1:] *= p[1]",
    "part = whole[i:][1:]; part += p[1]",
    "part = whole[i:]; whole[-1] += p[1]; total += part[-1]",
    "part = whole[:i + 1] * 2; part[-1] = p[1]; total += part.sum()",
    "part = whole[:i + 1].copy(); part[0] += p[1]; total += part @ part",
    "part = whole[i:]; other = part[1:]; other[0] = p[1]; total += part[1]",
    "part = table[i:, :i + 1].T; part[0, 1] = p[1]",
    "table[i:][0][i] = p[1]",
    "part = table[i:]; row = part[0]; row[1] = p[1]; total += part[0, 1]",
    "np.multiply(whole[i:], p[1], out=whole[i:])",
    "part = whole if i % 3 else table[0]; part[i] = p[1]",
    "part = whole if whole[i] > 3 else table[0]; part *= p[1]",
    "part = (table[0], table[1], table[2])[i % 3]; part[i] = p[1]",
    "part = lists[0] if i % 3 else lists[1]; part[0] = p[1] * i",
    "part = lists[0] if i % 3 else lists[1]; part.append(p[1])",
    "lists[i % 2][0] += p[1]",
    "(whole if i % 3 else rest * 2)[i] = p[1]",
    "whole[i:].fill(p[1] * i)",
    "part = whole[whole > 0.1 * i]; part *= p[1]; total += part.sum()",
]


@pytest.mark.parametrize("body", WRITES)
def test_writes_through_aliases_that_change(body):
    source = f"""
def f(p):
    whole = rest = p[0] * np.arange(1.0, 13)
    table, total, lists = np.outer(whole, whole), 0.0, [[1.0], [2.0]]
    for i in range(10):
        {body}
    return np.sum(whole**2) + rest.sum() + np.sum(table**2) + total + sum(lists[0]) + 2 * sum(lists[1])
"""
    f = defined(source, f"<{body}>", {"np": np})["f"]
    with never():
        expected = xp.grad(f)(P)
    with always():
        value, gradient = xp.value_and_grad(f)(P)
    np.testing.assert_allclose([value, *gradient], [f(P), *expected], rtol=1e-10)


def clear_first(x):
    x[0] = 0.0


def test_a_helper_writes_through_an_alias_that_the_loop_has_left():
    def f(p):
        x = kept = p * 1.0
        while x[0] < 9:
            x = kept = x * 1.5
        clear_first(x)
        return np.sum(kept)

    with always():
        assert xp.value_and_grad(f)(P)[0] == pytest.approx(f(P))


def test_third_derivatives():
    def power(x):
        y = 1.0
        for _ in range(7):
            y = y * x
        return y

    assert assert_rolls_unseen(xp.grad(xp.grad(xp.grad(power))), 2.0) == pytest.approx(210 * 16)


@pytest.mark.parametrize("program", [early_return, histogram, enumerated_backwards])
def test_slices_of_a_batch_take_their_own_branches(program):
    points = P * np.array([[1.0], [1.7], [0.4]])
    with always():
        got = xp.vmap(xp.grad(program))(points)
    np.testing.assert_allclose(got, [xp.grad(program)(p) for p in points], rtol=1e-9)


def test_if_and_while_on_batched_data():
    def halved(x):
        if x < 0:
            return -x
        while x > 1:
            x = x / 2
        return x

    x = np.array([-3.0, 0.5, 3.0, 20.0])
    np.testing.assert_allclose(xp.vmap(halved)(x), [3, 0.5, 0.75, 0.625])
    np.testing.assert_allclose(xp.grad(lambda x: np.sum(xp.vmap(halved)(x)))(x), [-1, 1, 1 / 4, 1 / 32])


@pytest.mark.parametrize("program", [swapped_buffers, early_return, histogram])
def test_loops_on_a_gpu(program, gpu):
    with always() as reports:
        value, gradient = xp.value_and_grad(program)(xp.asarray(P))
    assert any(rolled for _, rolled, _ in reports)
    assert str(gradient.device).startswith("cuda")
    with xp.config(device="cpu"):
        expected = xp.value_and_grad(program)(P)
    got = [float(value), float(gradient[0]), float(gradient[1])]
    np.testing.assert_allclose(got, [expected[0], *expected[1]], rtol=1e-9)
