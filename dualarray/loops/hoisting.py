"""Moves matrix products out of a loop.

A body that multiplies one row of an invariant by another invariant, as ``x[t] @ w`` does, reads all of ``w`` in each
iteration, and on the way back adds an outer product to its cotangent. That row of ``x @ w`` is the same, and the one
product before the loop runs at the speed of the BLAS in both directions.
"""

import math
from collections.abc import Sequence

from dualarray.array.dualarray import DualArray
from dualarray.core import views
from dualarray.core.values import Value
from dualarray.core.views import FIXED, View
from dualarray.loops.structure import Loop
from dualarray.loops.symbols import inline
from dualarray.ops.dynamic import DYNAMIC_VIEW, Window
from dualarray.ops.matmul import Matmul
from dualarray.ops.shaping import VIEW
from dualarray.program.equations import Equation, Program
from dualarray.program.recorder import Recorder

#: A smaller matrix stays in the first-level cache, and a product with more rows is efficient as it is.
_MIN_MATRIX_ELEMENTS, _MAX_ROWS = 1024, 32
#: The product of all rows may have this many elements, or twice those of its factors.
_MAX_PRODUCT_ELEMENTS = 1 << 22


def with_products_hoisted(loop: Loop, variables: Sequence[Value], trips: int) -> tuple[Loop, list[Value]]:
    """A loop with the same results and its variables, for one that will make so many iterations."""
    body, given = loop.body, list(variables)
    equations = list(body.equations)
    invariants = dict(zip(body.inputs[1 + loop.carried :], variables[loop.carried :]))
    for position in body.schedule:
        product = equations[position]
        for side in (0, 1) if isinstance(product.op, Matmul) and len(product.shape) == 2 else ():
            if found := _all_products(equations, product, side, invariants, trips):
                whole, window, offset = found
                equations[position] = product._replace(
                    op=DYNAMIC_VIEW, params=window, args=(len(equations), offset)
                )
                equations.append(Equation(None, None, (), whole.shape, whole.dtype))
                given.append(whole)
    if len(given) == len(variables):
        return loop, given
    return _without_unused(loop._replace(body=Program(tuple(equations), body.outputs, body.effects)), given)


def _all_products(
    equations: Sequence[Equation], product: Equation, side: int, invariants: dict[int, Value], trips: int
) -> tuple[Value, Window, int] | None:
    """If the factor on this side is a row: the product for all rows, the window of one, and its offset's position."""
    factor, matrix = equations[product.args[side]], invariants.get(product.args[1 - side])
    row = equations[factor.args[0]] if factor.op is VIEW else factor
    if product.params or matrix is None or row.op is not DYNAMIC_VIEW or len(row.params.axes) > 1:
        return None
    source, (moving,) = invariants.get(row.args[0]), row.params.axes
    if source is None or row.params.view.axes[moving][2] != FIXED:
        return None
    one: View = row.params.view.then(factor.params) if factor.op is VIEW else row.params.view
    one = one.then(
        views.permuting(one.shape, (side, 1 - side))
    )  # ``w @ x`` is the transpose of ``x.T @ w.T``
    count, size = source.shape[moving], source.shape[moving] * math.prod(product.shape)
    is_worth = matrix.size >= _MIN_MATRIX_ELEMENTS and one.shape[0] <= _MAX_ROWS and count <= 2 * trips
    if not is_worth or size > max(_MAX_PRODUCT_ELEMENTS, 2 * (source.size + matrix.size)):
        return None
    axes = list(one.batched(count).axes[1:])
    start, axes[moving] = axes[moving][0], views.along(0, count)
    array = DualArray._of(source)
    other = (
        array if matrix is source else DualArray._of(matrix)
    )  # one array may be its own transpose's factor
    rows = array._view(View((count, *one.shape), tuple(axes))).reshape(-1, one.shape[1])
    whole = (rows @ (other.T if side else other)).reshape(count, one.shape[0], -1)
    picked = [views.along(axis, product.shape[axis]) for axis in (side, 1 - side)]
    return whole._read(), Window(View(product.shape, ((start, 0, FIXED), *picked)), (0,)), row.args[1]


def _without_unused(loop: Loop, variables: Sequence[Value]) -> tuple[Loop, list[Value]]:
    """Each invariant with a derivative costs the reverse pass an array, even if the body does not read it."""
    body, recorder = loop.body, Recorder(merge=False)
    used = {arg for position in body.schedule for arg in body.equations[position].args}
    used.update(body.outputs, body.inputs[: 1 + loop.carried])
    inputs = [recorder.input(body.equations[p]) if p in used else None for p in body.inputs]
    kept = [value for value, position in zip(variables, body.inputs[1:]) if position in used]
    return loop._replace(body=recorder.finish(inline(recorder, body, inputs))), kept
