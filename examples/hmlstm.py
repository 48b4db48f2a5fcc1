"""The HM-LSTM cell update (arXiv:1810.08297), written in plain NumPy and differentiated as it is."""

import statistics
import sys
import time

import numpy as np

import dualarray as xp


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def loss(params, z, z_below, weight):
    c, f, i, g = params
    flush = sigmoid(i) * np.tanh(g)
    update = sigmoid(f) * c + flush
    return np.sum(weight * np.where(z == 1, flush, np.where(z_below == 0, c, update)))


def milliseconds(call):
    times = []
    for _ in range(7):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main(n=2048):
    rng = np.random.default_rng(0)
    *params, weight = (rng.random((n, n), np.float32) for _ in range(5))
    data = (*np.round(rng.random((2, n), np.float32)), weight)

    value_and_grad = xp.value_and_grad(loss)
    start = time.perf_counter()
    value, gradients = value_and_grad(params, *data)
    print(f"loss {value:.6g}; the first call took {time.perf_counter() - start:.2f} s")

    # Central differences of the NumPy function, in float64, along a random direction for each parameter.
    step = 1e-5
    for index, name in enumerate("cfig"):
        direction = rng.random((n, n))
        ends = [[p + (k == index) * h * direction for k, p in enumerate(params)] for h in (step, -step)]
        expected = (loss(ends[0], *data) - loss(ends[1], *data)) / (2 * step)
        error = abs(np.vdot(gradients[index], direction) / expected - 1)
        print(f"d/d{name} differs from finite differences by {error:.1e}")
        if not error < 1e-5:
            sys.exit("the gradient is wrong")

    plain = milliseconds(lambda: loss(params, *data))
    fused = milliseconds(lambda: value_and_grad(params, *data))
    print(f"\nNumPy, value alone:                  {plain:6.1f} ms")
    print(f"dualarray, value and four gradients: {fused:6.1f} ms ({plain / fused:.1f}x as fast)\n")
    print(xp.explain(value_and_grad, params, *data))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
