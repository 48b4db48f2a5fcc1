"""The ODEs of `solver_problems`, as a user of diffrax writes them. Each keeps the ratio of its two tolerances."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix

jax.config.update("jax_enable_x64", True)


def predators(solve: Callable[..., Any], p: Any, times: Any, counts: Any) -> Any:
    def rates(t: Any, y: Any, p: Any) -> Any:
        prey, hunters = y
        return jnp.stack([p[0] * prey - p[1] * prey * hunters, p[2] * prey * hunters - p[3] * hunters])

    path = solve(rates, times[-1], p[4:], p, 1e-2, saveat=diffrax.SaveAt(ts=times))
    return jnp.mean((jnp.log(path.ys.T) - np.log(counts)) ** 2)


def robertson(solve: Callable[..., Any], log_rates: Any, times: Any) -> Any:
    def rates(t: Any, y: Any, k: Any) -> Any:
        slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return jnp.stack([back - slow, slow - back - fast, fast])

    path = solve(
        rates, times[-1], jnp.array([1.0, 0, 0]), jnp.exp(log_rates), 1e-4, saveat=diffrax.SaveAt(ts=times)
    )
    return jnp.sum((path.ys[:, 2] - 0.3) ** 2)


def reacting_rod(solve: Callable[..., Any], diffusivity: Any, end: float) -> Any:
    def rates(t: Any, u: Any, diffusivity: Any) -> Any:
        flux = -diffusivity * jnp.diff(u) * len(u) ** 2
        return -jnp.diff(flux, prepend=0, append=0) + 5 * u * (1 - u)

    start = jnp.exp(-(jnp.linspace(0, 10, len(diffusivity) + 1) ** 2))
    return solve(rates, end, start, diffusivity, 1e-2).ys[-1].mean()


def projectile(solve: Callable[..., Any], p: Any) -> Any:
    def rates(t: Any, s: Any, p: Any) -> Any:
        drag = p[2] * jnp.hypot(s[2], s[3])
        return jnp.stack([s[2], s[3], -drag * s[2], -9.81 - drag * s[3]])

    ground = diffrax.Event(lambda t, y, args, **unused: y[1], optimistix.Newton(1e-11, 1e-11))
    start = jnp.stack([0.0, 1.5, p[0] * jnp.cos(p[1]), p[0] * jnp.sin(p[1])])
    flight = solve(rates, 100.0, start, p, 1e-2, event=ground)
    return flight.ys[-1, 0] + flight.ts[-1]


#: For each problem, the solvers and the modes of differentiation to try. The first gives the reference.
_CHOICES = {
    predators: [("Dopri8", "reverse"), ("Tsit5", "reverse"), ("Tsit5", "forward"), ("Dopri8", "forward")],
    robertson: [("Kvaerno5", "reverse"), ("Kvaerno5", "forward")],
    reacting_rod: [("Kvaerno5", "reverse")],
    projectile: [("Dopri8", "reverse"), ("Tsit5", "reverse"), ("Tsit5", "forward"), ("Dopri8", "forward")],
}


def _step(problem: Callable[..., Any], data: Sequence[Any], solver: str, mode: str) -> Callable[..., Any]:
    adjoint = diffrax.ForwardMode() if mode == "forward" else diffrax.RecursiveCheckpointAdjoint()

    max_steps = 1 << 16 if solver == "Kvaerno5" else 4096

    def solve(rtol: Any, rates: Any, end: Any, start: Any, args: Any, ratio: float, **options: Any) -> Any:
        options |= {"stepsize_controller": diffrax.PIDController(rtol, ratio * rtol), "max_steps": max_steps}
        term, method = diffrax.ODETerm(rates), getattr(diffrax, solver)()
        return diffrax.diffeqsolve(term, method, 0.0, end, None, start, args, adjoint=adjoint, **options)

    def twice(p: Any, rtol: Any) -> Any:
        return (problem(functools.partial(solve, rtol), p, *data),) * 2

    compiled = jax.jit((jax.jacfwd if mode == "forward" else jax.grad)(twice, has_aux=True))
    return lambda p, rtol: tuple(map(np.asarray, compiled(p, rtol)))[::-1]


def variants(name: str, data: Sequence[Any]) -> dict[str, Callable[..., Any]]:
    """By a label, functions from a point and a relative tolerance to the value and the gradient."""
    problem = next(each for each in _CHOICES if each.__name__ == name)
    return {f"{solver}, {mode}": _step(problem, data, solver, mode) for solver, mode in _CHOICES[problem]}
