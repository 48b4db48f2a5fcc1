"""Plain NumPy functions, with writes, loops and branches."""

import numpy as np


def simulate(rates, state):
    path = np.zeros((4, 3))
    for step in range(4):
        state += 0.1 * np.sin(state * rates)
        if state[0] > 0:
            state[1] *= rates[2]
        path[step] = state
    return path


def nested(params, x, *, power=2, label="unused"):
    y = np.tanh(params["w"] @ x + params["b"][0]) ** power
    return {"y": y, "pair": (np.sum(y * y), np.argmax(y))}


def spectrum(z):
    return np.fft.fft(z * np.abs(z)) * np.conj(z)


def noisy(seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: x * x * rng.uniform(1, 2, 3)
