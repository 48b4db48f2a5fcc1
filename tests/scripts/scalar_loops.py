"""Programs that loop over numbers."""

import math
from typing import Any

import numpy as np

STEPS = 500
_RETURNS = np.random.default_rng(0).standard_t(6, STEPS)


def pendulum(np: Any, p: Any) -> Any:
    angle, speed, stiffness, drag = p[0], p[1], p[2], p[3]
    for _ in range(STEPS):
        speed = speed - 0.01 * (stiffness * np.sin(angle) + drag * speed)
        angle = angle + 0.01 * speed
    return angle


def volatility(np: Any, p: Any) -> Any:
    mean, floor, shock, memory = p[0], p[1], p[2], p[3]
    variance, loss = 1.0, 0.0
    for observed in _RETURNS:
        error = (observed - mean) ** 2
        loss += np.log(variance) + error / variance
        variance = floor + shock * error + memory * variance
    return loss


def bucket(np: Any, p: Any) -> Any:
    level, spilled = p[0], 0.0
    for rain in _RETURNS.tolist():
        level = max(level + rain * p[1], 0.0)
        if level > p[2]:
            spilled += (level - p[2]) ** p[3]
            level = p[2]
    return spilled


def small_vectors(np: Any, p: Any) -> Any:
    position, velocity = p[:2], p[2:]
    for _ in range(STEPS):
        velocity = velocity - 0.01 * position / np.sqrt(np.sum(position * position))
        position = position + 0.01 * velocity
    return position[0]


PROGRAMS = (pendulum, volatility, bucket, small_vectors)


def element_writes(p: Any, count: int) -> Any:
    path = np.zeros(count)
    for t in range(1, count):
        path[t] = p[0] * math.cos(path[t - 1]) + p[1]
    return np.sum(path)
