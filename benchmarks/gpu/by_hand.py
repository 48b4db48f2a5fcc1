"""Gradients derived by hand for the elementwise workloads, since CuPy has no derivatives of its own.

Each takes CuPy, or anything like it, and a decorator for the elementwise part. It returns a function of
``(params, *data)`` that gives ``(value, gradients)``.
"""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def hmlstm(xp: Any, fuse: Callable[[Function], Function]) -> Function:
    @fuse
    def cell(c: Any, f: Any, i: Any, g: Any, z: Any, z_below: Any, weight: Any) -> tuple[Any, ...]:
        forget, admit, candidate = 1 / (1 + xp.exp(-f)), 1 / (1 + xp.exp(-i)), xp.tanh(g)
        flushes, copies = z == 1, (z != 1) & (z_below == 0)
        on_copy, on_flush = weight * copies, weight * ~copies
        on_update = on_flush * ~flushes
        to_c = on_copy + on_update * forget
        return (
            to_c * c + on_flush * admit * candidate,
            to_c,
            on_update * c * forget * (1 - forget),
            on_flush * candidate * admit * (1 - admit),
            on_flush * admit * (1 - candidate * candidate),
        )

    return _summed(cell)


def arity10(xp: Any, fuse: Callable[[Function], Function]) -> Function:
    @fuse
    def product(*params: Any) -> tuple[Any, ...]:
        factors = [xp.tanh(xp.where(x > 0.5, x, -x)) for x in params]
        before, after = [1], [1]
        for early, late in zip(factors, reversed(factors)):
            before.append(before[-1] * early)
            after.append(after[-1] * late)
        slopes = [xp.where(x > 0.5, 1 - y * y, y * y - 1) for x, y in zip(params, factors)]
        return before[-1], *(a * b * slope for a, b, slope in zip(before, after[-2::-1], slopes))

    return _summed(product)


def _summed(elementwise: Function) -> Function:
    def run(params: Any, *data: Any) -> Any:
        terms, *gradients = elementwise(*params, *data)
        return terms.sum(), gradients

    return run


BY_HAND = {"hmlstm": hmlstm, "hmlstm_rows": hmlstm, "arity10": arity10}
