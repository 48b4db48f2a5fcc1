"""The examples against their definitions, written out independently with SciPy and plain loops."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.transform import Rotation

import dualarray as xp
from examples import bundle_adjustment, gaussian_mixture, kmeans, lstm
from tests.checks import check_first_derivatives, finite_difference


def on_device(params):
    return tuple(map(xp.asarray, params))


def test_gaussian_mixture(path):
    params, points = gaussian_mixture.problem(n=7, k=2, d=4)
    gamma, m = 1.5, 2

    def definition(alpha, mu, q, lower):
        densities, prior = [], 0
        for mean, diagonal, below in zip(mu, q, lower):
            root, entries = np.diag(np.exp(diagonal)), iter(below)
            for column in range(4):
                for row in range(column + 1, 4):
                    root[row, column] = next(entries)
            densities.append(stats.multivariate_normal(mean, np.linalg.inv(root.T @ root)).pdf(points))
            prior += stats.wishart(4 + m + 1, np.eye(4) / gamma**2).logpdf(root.T @ root)
        return np.sum(np.log(special.softmax(alpha) @ densities)) + prior

    f = lambda *params: gaussian_mixture.log_posterior(params, points, gamma, m)
    assert_allclose(f(*on_device(params)), definition(*params), rtol=1e-12)
    check_first_derivatives(f, params, definition)


def test_bundle_adjustment(path, rng):
    params, observations, features = bundle_adjustment.problem(cameras=3, points=4, observations=10)
    params[0][0, :3] = 0

    def definition(cameras, points, weights):
        errors = []
        for (i, j), feature, weight in zip(observations, features, weights):
            rotation, centre, focal, principal, (k1, k2) = np.split(cameras[i], [3, 6, 7, 9])
            seen = Rotation.from_rotvec(rotation).apply(points[j] - centre)
            flat = seen[:2] / seen[2]
            distorted = flat * (1 + k1 * (flat @ flat) + k2 * (flat @ flat) ** 2)
            errors.append(weight * (focal * distorted + principal - feature))
        return np.concatenate([*errors, 1 - weights**2])

    values = bundle_adjustment.residuals(on_device(params), observations, features)
    assert_allclose(xp.concat(values, axis=None), definition(*params), rtol=1e-11)
    jacobian = bundle_adjustment.derivative(on_device(params), observations, features)
    assert (jacobian.shape, jacobian.nnz) == ((30, 33 + 12 + 10), 10 * (2 * 14 + 1))
    directions = [rng.standard_normal(p.shape) for p in params]
    expected = finite_difference(definition, params, directions)
    assert_allclose(jacobian @ np.concatenate(directions, axis=None), expected, rtol=1e-7)


def test_lstm(path):
    params, state, text = lstm.problem(layers=2, characters=4, bits=3)

    def definition(main, extra):
        hidden, memory, total = state[:, 0].copy(), state[:, 1].copy(), 0
        for given, wanted in itertools.pairwise(text):
            x = given * extra[0]
            for i, (weights, biases) in enumerate(main):
                gates = np.stack([x, hidden[i], x, hidden[i]]) * weights + biases
                forget, admit, emit = special.expit(gates[:3])
                memory[i] = memory[i] * forget + admit * np.tanh(gates[3])
                x = hidden[i] = emit * np.tanh(memory[i])
            scores = x * extra[1] + extra[2]
            total += wanted @ (scores - np.log(np.exp(scores).sum() + 2))
        return -total / text[1:].size

    f = lambda *params: lstm.loss(params, xp.asarray(state), xp.asarray(text))
    assert_allclose(f(*on_device(params)), definition(*params), rtol=1e-12)
    check_first_derivatives(f, params, definition)


def test_a_newton_step_of_kmeans_is_a_step_of_lloyds_algorithm(path):
    centres, points = kmeans.problem(n=40, k=5, d=6)
    nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    means = [points[nearest == j].mean(axis=0) for j in range(5)]
    assert_allclose(centres - kmeans.derivative(xp.asarray(centres), points), means, rtol=1e-12)


@pytest.mark.parametrize(
    ("example", "sizes", "sign"),
    [
        (gaussian_mixture, {"n": 50, "k": 2, "d": 3}, 1),
        (lstm, {"characters": 9}, -1),
        (kmeans, {"n": 99, "d": 2, "k": 4}, -1),
    ],
)
def test_the_examples_improve_their_objectives(example, sizes, sign, capsys):
    example.main(**sizes)
    first, *_, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert sign * (last - first) > 0


def test_the_bundle_example_reports_its_jacobian(capsys):
    bundle_adjustment.main(cameras=2, points=2, observations=2)
    assert "(6, 30) with 58 entries" in capsys.readouterr().out
