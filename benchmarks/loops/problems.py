"""Programs that scientists write as Python loops, at the lengths that they really run.

``PROBLEMS[name](scale)`` gives the arguments of the function of that name; the first is differentiated, and
`scale` multiplies the number of iterations. Numba compiles every function as it stands, which gives the time of
the value in native code.
"""

import math

import numpy as np


def garch(p, returns):
    """A scalar recursion."""
    omega, alpha, beta = p[0], p[1], p[2]
    variance, total = omega / (1 - alpha - beta), 0.0
    for r in returns:
        total += 0.5 * (math.log(variance) + r * r / variance)
        variance = omega + alpha * r * r + beta * variance
    return total / len(returns)


def runoff(p, rain, observed):
    """Branches on the state, so that every new parameter vector takes a new path."""
    capacity, evaporation, slow, fast = p[0], p[1], p[2], p[3]
    soil, ground = 0.5 * capacity, 0.0
    flow = np.zeros(len(rain))
    for day in range(len(rain)):
        soil += rain[day]
        if soil > capacity:
            spill = soil - capacity
            soil = capacity
        else:
            spill = 0.0
        soil -= min(soil, evaporation * soil / capacity)
        ground += (1 - fast) * spill
        flow[day] = fast * spill + slow * ground
        ground -= slow * ground
    return np.mean((flow - observed) ** 2)


def kalman(p, measurements):
    """Small matrices."""
    move = np.eye(4)
    move[0, 2] = move[1, 3] = p[0]
    sense = np.eye(2, 4)
    drift, noise = p[1] * np.eye(4), p[2] * np.eye(2)
    mean, cov, total = np.zeros(4), np.eye(4), 0.0
    for z in measurements:
        mean = move @ mean
        cov = move @ cov @ move.T + drift
        miss = z - sense @ mean
        spread = sense @ cov @ sense.T + noise
        inverse = np.linalg.inv(spread)
        gain = cov @ sense.T @ inverse
        mean = mean + gain @ miss
        cov = cov - gain @ sense @ cov
        total += miss @ inverse @ miss + np.log(np.linalg.det(spread))
    return total / len(measurements)


def wave(speed, source, recorded):
    """A stencil whose states do not all fit in a small memory."""
    before, now = np.zeros(speed.shape), np.zeros(speed.shape)
    courant, misfit = (0.3 * speed[1:-1, 1:-1]) ** 2, 0.0
    for t in range(len(source)):
        after = np.zeros(speed.shape)
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        after[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + courant * laplacian
        after[20, 100] += source[t]
        misfit += np.sum((after[5, :] - recorded[t]) ** 2)
        before, now = now, after
    return misfit


def predator_rates(y, p):
    return np.array([p[0] * y[0] - p[1] * y[0] * y[1], p[2] * y[0] * y[1] - p[3] * y[1]])


def adaptive_steps(p, end):
    """A while loop that rejects steps, and calls a helper."""
    t, h, y = 0.0, 0.01, np.array([1.0, 1.0])
    while t < end:
        h = min(h, end - t)
        k1 = predator_rates(y, p)
        k2 = predator_rates(y + h / 2 * k1, p)
        k3 = predator_rates(y + h * (2 * k2 - k1), p)
        error = np.max(np.abs(h / 6 * (k1 - 2 * k2 + k3)))
        if error < 1e-6:
            t += h
            y = y + h / 6 * (k1 + 4 * k2 + k3)
        h *= min(2.0, 0.9 * (1e-6 / (error + 1e-300)) ** (1 / 3))
    return y[0] + y[1]


def implicit_heat(conductivity, start, steps):
    """Nested loops over elements, one of them backwards: the Thomas algorithm."""
    n = len(start)
    u, c, d = start.copy(), np.zeros(n), np.zeros(n)
    for _ in range(steps):
        for i in range(1, n - 1):
            left, right = conductivity[i - 1], conductivity[i]
            pivot = 1 + left + right - left * c[i - 1]
            c[i] = right / pivot
            d[i] = (u[i] + left * d[i - 1]) / pivot
        for i in range(n - 2, 0, -1):
            u[i] = d[i] + c[i] * u[i + 1]
    return np.sum(u * u)


def warping(template, signal):
    """A dynamic programme, with Python's min."""
    cost = np.full((len(template) + 1, len(signal) + 1), 1e30)
    cost[0, 0] = 0.0
    for i in range(1, len(template) + 1):
        for j in range(1, len(signal) + 1):
            cost[i, j] = (template[i - 1] - signal[j - 1]) ** 2 + min(
                cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1]
            )
    return cost[-1, -1]


def pair_energy(positions, cutoff):
    """A triangular double loop with `continue`."""
    energy = 0.0
    for i in range(len(positions)):
        for j in range(i):
            gap = positions[i] - positions[j]
            r2 = np.dot(gap, gap)
            if r2 > cutoff**2:
                continue
            energy += 4 * (r2**-6 - r2**-3) * (1 - r2 / cutoff**2) ** 2
    return energy


def stiffness_times(k, u):
    out = np.zeros(len(u))
    pull = k * (u[1:] - u[:-1])
    out[:-1] -= pull
    out[1:] += pull
    return out + 0.01 * u


def conjugate_gradients(k, loads):
    """An inner loop that ends when it has converged."""
    compliance = 0.0
    for load in loads:
        u, r = np.zeros(len(load)), load.copy()
        d, rr = r.copy(), r @ r
        for _ in range(10_000):
            kd = stiffness_times(k, d)
            step = rr / (d @ kd)
            u += step * d
            r -= step * kd
            new = r @ r
            if new < 1e-18:
                break
            d, rr = r + new / rr * d, new
        compliance += load @ u
    return compliance


def hidden_markov(logits, emissions, symbols):
    """Small vectors, indexed by integer data and collected in a list."""
    weights = np.exp(logits)
    transition = weights / weights.sum(axis=1).reshape(-1, 1)
    belief, scales = np.ones(len(logits)) / len(logits), []
    for symbol in symbols:
        belief = (belief @ transition) * emissions[symbol]
        total = belief.sum()
        scales.append(total)
        belief = belief / total
    return -np.mean(np.log(np.array(scales)))


rng = np.random.default_rng
PROBLEMS = {
    "garch": lambda s: (np.array([0.1, 0.1, 0.8]), rng(0).standard_normal(int(100_000 * s))),
    "runoff": lambda s: (np.array([80.0, 3.0, 0.05, 0.4]), *rng(1).gamma(0.5, 6.0, (2, int(36_500 * s)))),
    "kalman": lambda s: (
        np.array([0.1, 0.05, 0.7]),
        rng(2).standard_normal((int(10_000 * s), 2)).cumsum(axis=0),
    ),
    "wave": lambda s: (
        rng(3).uniform(1, 1.2, (200, 200)),
        np.sin(0.2 * np.arange(int(2000 * s))),
        0.01 * rng(4).standard_normal((int(2000 * s), 200)),
    ),
    "adaptive_steps": lambda s: (np.array([1.5, 1.0, 1.0, 3.0]), 40.0 * s),
    "implicit_heat": lambda s: (
        rng(5).uniform(0.5, 2, 199),
        np.sin(np.linspace(0, np.pi, 200)),
        int(500 * s),
    ),
    "warping": lambda s: (rng(6).standard_normal(300), rng(7).standard_normal(int(400 * s))),
    "pair_energy": lambda s: (
        1.1 * np.indices((12, 12, 12)).reshape(3, -1).T[: int(400 * s**0.5)]
        + rng(8).uniform(0, 0.1, (int(400 * s**0.5), 3)),
        2.5,
    ),
    "conjugate_gradients": lambda s: (
        rng(9).uniform(0.5, 2, 1999),
        rng(10).standard_normal((max(1, int(10 * s)), 2000)),
    ),
    "hidden_markov": lambda s: (
        rng(11).standard_normal((8, 8)),
        rng(12).uniform(0.1, 1, (20, 8)),
        rng(13).integers(20, size=int(20_000 * s)),
    ),
}
