"""Broadcasts with branches and loops, as scalar functions and in the array form that the peers need."""

import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def cell(z, z_below, c, f, i, g):
    """The HM-LSTM update as arXiv:1810.08297 has it: flush, copy or update."""
    if z == 1:
        return sigmoid(i) * math.tanh(g)
    elif z_below == 0:
        return c
    return sigmoid(f) * c + sigmoid(i) * math.tanh(g)


def hmlstm_with_if(xp):
    update = xp.elementwise(cell)
    return lambda params, z, z_below, weight: xp.sum(weight * update(z, z_below, *params))


def product_of_branches(*xs):
    """The same paper's arity experiment."""
    product = 1.0
    for x in xs:
        product *= math.tanh(x if x > 0.5 else -x)
    return product


def eccentric_anomaly(mean, e):
    """Kepler's equation by Newton's method."""
    anomaly = mean
    while abs(step := (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))) > 1e-12:
        anomaly -= step
    return anomaly


def eccentric_anomaly_for_numba(mean, e):
    """The same steps. Numba cannot infer the types of the loop above."""
    anomaly = mean
    while True:
        step = (anomaly - e * math.sin(anomaly) - mean) / (1 - e * math.cos(anomaly))
        if not math.fabs(step) > 1e-12:
            return anomaly
        anomaly -= step


def orbits(count=1_000_000):
    rng = np.random.default_rng(0)
    return rng.uniform(0, 2 * np.pi, count), rng.uniform(0, 0.9, count)


def masked_newton(xp, mean, e, anomaly):
    """One step for all elements, of which those that have converged stay put; and which ones moved."""
    step = (anomaly - e * xp.sin(anomaly) - mean) / (1 - e * xp.cos(anomaly))
    moves = xp.abs(step) > 1e-12
    return xp.where(moves, anomaly - step, anomaly), moves


def steps_needed(mean, e):
    """By the slowest element."""
    steps, (anomaly, moves) = 0, masked_newton(np, mean, e, mean)
    while moves.any():
        steps, (anomaly, moves) = steps + 1, masked_newton(np, mean, e, anomaly)
    return steps
