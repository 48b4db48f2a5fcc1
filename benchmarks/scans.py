"""The two loop workloads as a user of JAX would write them, with ``lax.scan``."""

from benchmarks.workloads import sigmoid


def reaction_diffusion(params, target, steps=40):
    import jax
    import jax.numpy as xp

    def step(u, _):
        around = sum(xp.roll(u, shift, axis=axis) for axis in (0, 1) for shift in (1, -1))
        return u + 0.1 * (around - 4 * u) + 0.05 * params[1] * u * (1 - u), None

    return xp.sum((jax.lax.scan(step, params[0], length=steps)[0] - target) ** 2)


def lstm(params, inputs, start):
    import jax
    import jax.numpy as xp

    def step(state, x):
        (h, c), (w, u, b) = state, params
        i, f, o, g = xp.split(x @ w + h @ u + b, 4, axis=1)
        c = sigmoid(xp, f) * c + sigmoid(xp, i) * xp.tanh(g)
        h = sigmoid(xp, o) * xp.tanh(c)
        return (h, c), xp.sum(h * h)

    return xp.sum(jax.lax.scan(step, (start, start), inputs)[1])


SCANNED = {"reaction_diffusion": reaction_diffusion, "lstm": lstm}
