"""Operations as one primitive of JAX's, whose derivatives, transposes and batches are that primitive again.

Its first result is the checksum. The first operand of a derivative is the checksum that it should find.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from dualarray.core.settings import config, config_arguments
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import evaluate
from dualarray.interop.bridges.operations import (
    Bridge,
    Call,
    Jvp,
    Map,
    Operation,
    Vjp,
    borrowed,
    checksum_length,
    split_arguments,
)
from dualarray.transforms import trees
from dualarray.transforms.trees import Structure, Tree

_PRIMITIVE = Primitive("dualarray")
_PRIMITIVE.multiple_results = True


def _type(shape: Sequence[int], dtype: Any) -> Any:
    return jax.core.ShapedArray(tuple(shape), jax.dtypes.canonicalize_dtype(dtype))


def _type_of(x: Any) -> Any:
    return _type(x.shape, x.dtype)


def _is_inexact(x: Any) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.inexact))


@dataclass(eq=False)
class _Step:
    """The parameter of the primitive. The types of a call's results are unknown until it has run once."""

    bridge: Bridge
    op: Operation
    arguments: Tree
    #: JAX runs compiled code later, in threads of its own.
    settings: dict[str, Any]
    types: list[Any] | None = None
    is_checked: bool = False
    structure: Structure = None

    def __repr__(self) -> str:
        return type(self.op).__name__

    @with_short_tracebacks
    def run(self, *arrays: Any) -> list[np.ndarray[Any, Any]]:
        given = list(map(np.asarray, arrays))
        expected = given.pop(0) if self.is_checked else None
        with config(**self.settings), borrowed(given) as operands:
            tree, checksum = self.bridge.run(self.op, self.arguments, operands, expected)
            leaves, self.structure = trees.flatten(tree)
            evaluate([x._read() for x in (checksum, *leaves)], "the results of to_jax")
            results = [np.asarray(x) for x in (checksum, *leaves)]
        found = list(map(_type_of, results))
        self.types = self.types or found
        if [each.shape for each in found] != [each.shape for each in self.types]:
            raise ValueError(
                f"to_jax: JAX expects results of shapes {[each.shape for each in self.types[1:]]}, but received "
                f"{[each.shape for each in found[1:]]}. They must not depend on values; see result_shape."
            )
        return [x.astype(each.dtype, copy=False) for x, each in zip(results, self.types)]

    def derived(self, op: Operation, checksum: Any, results: Sequence[Any]) -> "_Step":
        """The step for a derivative of this one, whose results are like these."""
        return replace(self, op=op, types=list(map(_type_of, (checksum, *results))), is_checked=True)


def _sample(model: Any) -> np.ndarray[Any, Any]:
    """Numbers that most functions accept: positive, ascending, and as square matrices positive definite."""
    if not _is_inexact(model):
        return np.ones(model.shape, model.dtype) if not model.shape else np.zeros(model.shape, model.dtype)
    if model.ndim > 1 and model.shape[-1] == model.shape[-2]:
        return np.broadcast_to(0.5 + 0.5 * np.eye(model.shape[-1]), model.shape).astype(model.dtype)
    return np.linspace(0.5, 1, model.size + 2)[1:-1].reshape(model.shape).astype(model.dtype)


@_PRIMITIVE.def_impl  # type: ignore[untyped-decorator]
def _at_once(*arrays: Any, step: _Step) -> list[Any]:
    return list(map(jnp.asarray, step.run(*arrays)))


@_PRIMITIVE.def_abstract_eval  # type: ignore[untyped-decorator]
def _result_types(*models: Any, step: _Step) -> list[Any] | None:
    if step.types is None:
        try:
            with np.errstate(all="ignore"), jax.ensure_compile_time_eval():
                step.run(*map(_sample, models))
        except Exception as error:
            error.add_note(
                "to_jax called the function on sample numbers to learn its shapes; pass result_shape=."
            )
            raise
    return step.types


def _as_callback(*arrays: Any, step: _Step) -> Any:
    return jax.pure_callback(step.run, step.types, *arrays)


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, step: _Step) -> tuple[list[Any], list[Any]]:
    checksum, *results = outputs = _PRIMITIVE.bind(*operands, step=step)
    operands, tangents = operands[step.is_checked :], tangents[step.is_checked :]
    wrt = tuple(i for i, x in enumerate(tangents) if type(x) is not ad.Zero and _is_inexact(x))
    moving = [i for i, x in enumerate(outputs) if i and wrt and _is_inexact(x)]
    found = {}
    if moving:
        forward = step.derived(Jvp(step.op, wrt), checksum, list(filter(_is_inexact, results)))
        given = (checksum, *operands, *(tangents[i] for i in wrt))
        found = dict(zip(moving, _PRIMITIVE.bind(*given, step=forward)[1:]))
    return outputs, [found.get(i, ad.Zero(_type_of(x).to_tangent_aval())) for i, x in enumerate(outputs)]


def _transpose(cotangents: Sequence[Any], checksum: Any, *operands: Any, step: _Step) -> list[Any]:
    """The transpose of an operation that is linear in its undefined operands. JAX's does not conjugate."""
    linear = tuple(i for i, x in enumerate(operands) if ad.is_undefined_primal(x))
    models, op = [operands[i].aval for i in linear], step.op
    known = [ad.zeros_like_aval(x.aval) if i in linear else x for i, x in enumerate(operands)]
    if isinstance(op, Jvp) and linear[0] >= (count := len(operands) - len(op.wrt)):
        reverse, known = Vjp(op.inner, tuple(op.wrt[i - count] for i in linear), count), known[:count]
    else:
        reverse = Vjp(op, linear, len(known))
    seeds = [jnp.conj(ad.instantiate_zeros(x)) for x in cotangents[1:]]
    results = _PRIMITIVE.bind(checksum, *known, *seeds, step=step.derived(reverse, checksum, models))[1:]
    found = dict(zip(linear, map(jnp.conj, results)))
    return [None, *map(found.get, range(len(operands)))]


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, step: _Step
) -> tuple[list[Any], list[int]]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    # The checksum is always mapped, and so is at least one operand beside it.
    is_alone = step.is_checked and all(axis is None for axis in axes[1:])
    mapped = [axis is not None or (step.is_checked and i <= is_alone) for i, axis in enumerate(axes)]
    given = [
        batching.bdim_at_front(x, axis, size) if on else x for x, axis, on in zip(operands, axes, mapped)
    ]
    types = step.types and [_type((size, *each.shape), each.dtype) for each in step.types]
    whole = replace(step, op=Map(step.op, tuple(mapped[step.is_checked :])), types=types)
    results = _PRIMITIVE.bind(*given, step=whole)
    if step.types is None:
        step.types, step.structure = [_type(x.shape[1:], x.dtype) for x in results], whole.structure
    return results, [0] * len(results)


mlir.register_lowering(_PRIMITIVE, mlir.lower_fun(_as_callback, multiple_results=True))
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch


def _precision(arrays: Sequence[Any]) -> str:
    for dtype in (x.dtype for x in arrays if getattr(x.dtype, "kind", "V") == "V"):
        raise TypeError(f"to_jax: NumPy has no dtype {dtype}; pass float32 for bfloat16, and draws for a key")
    inexact = list(filter(_is_inexact, arrays))
    return str(jnp.finfo(jnp.result_type(*inexact)).dtype) if inexact else ""


class JaxBridge(Bridge):
    def __init__(self, f: Callable[..., Any], result_shape: Tree) -> None:
        super().__init__("to_jax", f)
        self._result_shape = result_shape

    def _step(self, op: Call, arguments: Tree) -> _Step:
        step = _Step(self, op, arguments, config_arguments())
        if self._result_shape is not None:
            models, step.structure = trees.flatten(self._result_shape)
            length = checksum_length([math.prod(each.shape) for each in models])
            step.types = [_type((length,), np.float32), *map(_type_of, models)]
        return step

    def call(self, args: Any, kwargs: Any) -> Tree:
        op, arguments, arrays = split_arguments(args, kwargs, lambda x: isinstance(x, jax.Array), _precision)
        step = self._step(op, arguments)
        leaves = _PRIMITIVE.bind(*arrays, step=step)[1:]
        return trees.unflatten(step.structure, leaves)
