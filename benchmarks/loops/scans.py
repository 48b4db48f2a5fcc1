"""The problems that ``lax.scan`` can express, as a user of JAX would rewrite them.

Reverse mode there cannot pass a loop that ends on its data, which leaves out `adaptive_steps` and
`conjugate_gradients`. `pair_energy` needs no loop, and is written with arrays.
"""

import jax
import jax.numpy as jnp
from jax import lax

jax.config.update("jax_enable_x64", True)


def garch(p, returns):
    def step(variance, r):
        return p[0] + p[1] * r * r + p[2] * variance, 0.5 * (jnp.log(variance) + r * r / variance)

    return jnp.mean(lax.scan(step, p[0] / (1 - p[1] - p[2]), returns)[1])


def runoff(p, rain, observed):
    capacity, evaporation, slow, fast = p

    def step(state, fallen):
        soil, ground = state[0] + fallen, state[1]
        spill, soil = jnp.maximum(soil - capacity, 0.0), jnp.minimum(soil, capacity)
        soil -= jnp.minimum(soil, evaporation * soil / capacity)
        ground += (1 - fast) * spill
        return (soil, ground - slow * ground), fast * spill + slow * ground

    return jnp.mean((lax.scan(step, (0.5 * capacity, 0.0), rain)[1] - observed) ** 2)


def kalman(p, measurements):
    move, sense = jnp.eye(4) + p[0] * jnp.eye(4, k=2), jnp.eye(2, 4)

    def step(state, z):
        mean, cov = move @ state[0], move @ state[1] @ move.T + p[1] * jnp.eye(4)
        miss, spread = z - sense @ mean, sense @ cov @ sense.T + p[2] * jnp.eye(2)
        inverse = jnp.linalg.inv(spread)
        gain = cov @ sense.T @ inverse
        cost = miss @ inverse @ miss + jnp.log(jnp.linalg.det(spread))
        return (mean + gain @ miss, cov - gain @ sense @ cov), cost

    return jnp.mean(lax.scan(step, (jnp.zeros(4), jnp.eye(4)), measurements)[1])


def wave(speed, source, recorded):
    courant = (0.3 * speed[1:-1, 1:-1]) ** 2

    def step(state, given):
        before, now = state
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        after = jnp.pad(2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + courant * laplacian, 1)
        after = after.at[20, 100].add(given[0])
        return (now, after), jnp.sum((after[5] - given[1]) ** 2)

    return jnp.sum(lax.scan(step, (jnp.zeros(speed.shape),) * 2, (source, recorded))[1])


def implicit_heat(conductivity, start, steps):
    def down(above, given):
        left, right, u = given
        pivot = 1 + left + right - left * above[0]
        return ((right / pivot, (u + left * above[1]) / pivot),) * 2

    def up(below, given):
        return (given[1] + given[0] * below,) * 2

    def step(u, _):
        factors = lax.scan(down, (0.0, 0.0), (conductivity[:-1], conductivity[1:], u[1:-1]))[1]
        return u.at[1:-1].set(lax.scan(up, u[-1], factors, reverse=True)[1]), None

    return jnp.sum(lax.scan(step, start, length=steps)[0] ** 2)


def warping(template, signal):
    def cell(left, given):
        return (given[0] + jnp.minimum(given[1], left),) * 2

    def row(above, t):
        costs = lax.scan(cell, 1e30, ((t - signal) ** 2, jnp.minimum(above[1:], above[:-1])))[1]
        return jnp.append(1e30, costs), None

    return lax.scan(row, jnp.full(len(signal) + 1, 1e30).at[0].set(0.0), template)[0][-1]


def pair_energy(positions, cutoff):
    r2 = jnp.sum((positions[:, None] - positions) ** 2, axis=-1)
    r2 = jnp.where(jnp.tri(len(r2), k=-1, dtype=bool) & (r2 <= cutoff**2), r2, cutoff**2)
    return jnp.sum(4 * (r2**-6 - r2**-3) * (1 - r2 / cutoff**2) ** 2)


def hidden_markov(logits, emissions, symbols):
    transition = jax.nn.softmax(logits, axis=1)

    def step(belief, symbol):
        belief = (belief @ transition) * emissions[symbol]
        return belief / belief.sum(), belief.sum()

    return -jnp.mean(jnp.log(lax.scan(step, jnp.ones(len(logits)) / len(logits), symbols)[1]))
