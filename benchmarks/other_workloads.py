"""Further problems in the form of `workloads.py`, to show whether its gains carry over to other programs."""

import numpy as np

from benchmarks.workloads import logsumexp, normal, uniform

WORKLOADS = {}


def workload(make):
    WORKLOADS[make.__name__] = make
    return make


def _normalisation(xp, rows, width, axis):
    def loss(params, target):
        x, gain, bias = params
        centred = x - xp.mean(x, axis=axis, keepdims=True)
        y = centred / xp.sqrt(xp.mean(centred**2, axis=axis, keepdims=True) + 1e-5) * gain + bias
        return xp.mean((y - target) ** 2)

    x, target = (normal(s, rows, width, dtype=np.float32) for s in (0, 1))
    return loss, (x, *(normal(s, width, dtype=np.float32) for s in (2, 3))), (target,)


@workload
def layer_norm(xp, rows=4099, width=771):
    """Statistics of each row, and parameters that are summed over the rows."""
    return _normalisation(xp, rows, width, 1)


@workload
def batch_norm(xp, rows=20_011, width=100):
    """Statistics of each column."""
    return _normalisation(xp, rows, width, 0)


@workload
def group_norm(xp, batch=64, channels=32, side=28):
    """Reshapes that split and merge axes, around a normalisation."""

    def loss(params, target):
        x, gain = params
        groups = xp.reshape(xp.tanh(x), (batch, 8, -1))
        centred = groups - xp.mean(groups, axis=2, keepdims=True)
        white = centred / xp.sqrt(xp.mean(centred**2, axis=2, keepdims=True) + 1e-5)
        return xp.sum(xp.reshape(white, x.shape) * gain[:, None, None] * target)

    x, target = (normal(s, batch, channels, side, side, dtype=np.float32) for s in (0, 1))
    return loss, (x, normal(2, channels, dtype=np.float32)), (target,)


@workload
def max_pool(xp, batch=32, side=250):
    """Pooling, written as a reshape and a reduction over two short axes."""

    def loss(params):
        (x,) = params
        blocks = xp.reshape(xp.maximum(x, 0.1 * x), (batch, side // 2, 2, side // 2, 2))
        return xp.sum(xp.max(blocks, axis=(2, 4)) ** 2)

    return loss, (normal(0, batch, side, side, dtype=np.float32),), ()


@workload
def haversine(xp, n=1001, m=503):
    """Trigonometry on all pairs of places."""

    def loss(params, other_lat, other_lon):
        lat, lon = (angle[:, None] for angle in params)
        across = xp.cos(lat) * xp.cos(other_lat) * xp.sin((lon - other_lon) / 2) ** 2
        chord = xp.sin((lat - other_lat) / 2) ** 2 + across
        return xp.sum(xp.atan2(xp.sqrt(chord), xp.sqrt(1 - chord)))

    return loss, (uniform(0, -1, 1, n), uniform(1, -3, 3, n)), (uniform(2, -1, 1, m), uniform(3, -3, 3, m))


@workload
def fourier_fit(xp, n=100_003, terms=13):
    """A sum of sines in single precision."""

    def loss(params, t, y):
        height, frequency, phase = params
        return xp.sum((xp.sum(height * xp.sin(t[:, None] * frequency + phase), axis=1) - y) ** 2)

    params = tuple(uniform(s, 0, 3, terms, dtype=np.float32) for s in range(3))
    return loss, params, tuple(uniform(s, 0, 10, n, dtype=np.float32) for s in (3, 4))


@workload
def total_variation(xp, height=601, width=803):
    """Differences of neighbours in a colour image."""

    def loss(params, noisy):
        (image,) = params
        down, right = image[1:, :-1] - image[:-1, :-1], image[:-1, 1:] - image[:-1, :-1]
        return xp.sum(xp.sqrt(down**2 + right**2 + 1e-3)) + xp.sum((image - noisy) ** 2)

    image, noisy = (uniform(s, 0, 1, height, width, 3, dtype=np.float32) for s in (0, 1))
    return loss, (image,), (noisy,)


@workload
def springs(xp, points=20_000, edges=200_000):
    """Gathers, whose gradient is a scatter."""

    def loss(params, first, second, rest):
        (position,) = params
        length = xp.sqrt(xp.sum((position[first] - position[second]) ** 2, axis=1) + 1e-9)
        return xp.sum((length - rest) ** 2)

    ends = np.random.default_rng(1).integers(points, size=(2, edges))
    return loss, (normal(0, points, 3),), (*ends, uniform(2, 1, 2, edges))


@workload
def classifier(xp, rows=200_003, classes=10):
    """Cross entropy with few classes and integer labels."""

    def loss(params, row, label):
        (logits,) = params
        return xp.mean(logsumexp(xp, logits, 1) - logits[row, label])

    labels = np.random.default_rng(1).integers(classes, size=rows)
    return loss, (normal(0, rows, classes, dtype=np.float32),), (np.arange(rows), labels)


@workload
def pendulums(xp, n=50_001, steps=20):
    """An ensemble of small differential equations, stepped in a Python loop."""

    def loss(params, target):
        angle, speed, damping = params
        for _ in range(steps):
            speed = speed - 0.05 * (xp.sin(angle) + damping * speed)
            angle = angle + 0.05 * speed
        return xp.mean((angle - target) ** 2)

    return loss, (normal(0, n), normal(1, n), np.array(0.1)), (normal(2, n),)


@workload
def rigid_bodies(xp, n=100_000):
    """Products of many tiny matrices."""

    def loss(params, inertia):
        (turn,) = params
        return xp.sum(xp.tanh(turn @ inertia @ xp.moveaxis(turn, 1, 2)))

    return loss, (normal(0, n, 3, 3),), (normal(1, n, 3, 3),)
