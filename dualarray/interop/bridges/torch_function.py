"""Operations as one ``torch.autograd.Function``, whose derivatives are that function again."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from dualarray.api.creation import from_dlpack
from dualarray.core.settings import config, config_arguments
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import evaluate
from dualarray.interop.bridges.operations import Bridge, Jvp, Operation, Vjp, borrowed, split_arguments
from dualarray.transforms import trees
from dualarray.transforms.trees import Structure, Tree


@dataclass
class _Step:
    """One application of an operation, and what its forward pass leaves for the reverse pass."""

    bridge: Bridge
    op: Operation
    arguments: Tree
    #: PyTorch runs the reverse pass later, and for a GPU in a thread of its own.
    settings: dict[str, Any]
    #: The pullback of an earlier step, which computes this `Vjp` without a run.
    shortcut: Callable[..., Any] | None = None
    wrt: tuple[int, ...] = ()
    pullback: Callable[..., Any] | None = field(default=None, init=False)
    structure: Structure = field(default=None, init=False)

    def apply(
        self, expected: torch.Tensor | None, tensors: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, ...]:
        """The checksum, and then the leaves of the result."""
        self.wrt = tuple(i for i, x in enumerate(tensors) if x.requires_grad and torch.is_grad_enabled())
        return _Function.apply(self, expected, *tensors)

    @with_short_tracebacks
    def run(self, expected: Any, tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        with config(**self.settings), borrowed(list(map(_as_array, tensors))) as operands:
            checksum: Any = None if expected is None else expected.cpu().numpy()
            if self.shortcut and isinstance(self.op, Vjp):
                tree, checksum = self.shortcut(operands[self.op.count :]), from_dlpack(expected, copy=True)
            elif self.wrt and expected is None and not self.bridge.replays:
                tree, checksum, self.pullback = self.bridge.run_taped(
                    self.op, self.arguments, operands, self.wrt
                )
            else:
                tree, checksum = self.bridge.run(self.op, self.arguments, operands, checksum)
            leaves, self.structure = trees.flatten(tree)
            evaluate([x._read() for x in (checksum, *leaves)], "the results of to_torch")
            return tuple(torch.from_dlpack(x[...]) for x in (checksum, *leaves))


def _as_array(tensor: torch.Tensor) -> Any:
    if tensor.dtype is torch.bfloat16 or tensor.layout is not torch.strided:
        raise TypeError(
            f"to_torch: NumPy has no array like a tensor of {tensor.dtype} with layout {tensor.layout}; "
            "convert it with .float() or .to_dense()"
        )
    plain = tensor.detach().resolve_conj().resolve_neg()
    return plain.numpy() if plain.is_cpu else from_dlpack(plain, copy=True)


def _is_inexact(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(step: _Step, expected: Any, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return step.run(expected, tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        step, _, *tensors = inputs
        ctx.step, ctx.inexact = step, list(map(_is_inexact, output[1:]))
        ctx.mark_non_differentiable(output[0], *(x for x in output[1:] if not _is_inexact(x)))
        ctx.save_for_backward(output[0], *tensors)
        ctx.save_for_forward(output[0], *tensors)

    @staticmethod
    def backward(ctx: Any, _: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        step, (checksum, *tensors) = ctx.step, ctx.saved_tensors
        wrt = tuple(i for i, is_needed in enumerate(ctx.needs_input_grad[2:]) if is_needed)
        pullback = step.pullback if step.wrt == wrt else None
        reverse = replace(step, op=Vjp(step.op, wrt, len(tensors)), shortcut=pullback)
        seeds = [x for x, is_inexact in zip(cotangents, ctx.inexact) if is_inexact]
        found = dict(zip(wrt, reverse.apply(checksum, [*tensors, *seeds])[1:]))
        return None, None, *map(found.get, range(len(tensors)))

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        (checksum, *tensors), given = ctx.saved_tensors, tangents[2:]
        wrt = tuple(i for i, x in enumerate(tensors) if given[i] is not None and _is_inexact(x))
        forward = replace(ctx.step, op=Jvp(ctx.step.op, wrt), shortcut=None)
        found = iter(forward.apply(checksum, [*tensors, *(given[i] for i in wrt)])[1:])
        return None, *(next(found) if is_inexact else None for is_inexact in ctx.inexact)

    @staticmethod
    def vmap(
        info: Any, axes: Any, step: _Step, *tensors: Any
    ) -> tuple[tuple[torch.Tensor, ...], tuple[int, ...]]:
        """One step for each slice, so that the function may branch on its data."""
        if not info.batch_size:
            raise ValueError(
                "to_torch: cannot map over an axis of length 0, as no call would give the shapes"
            )
        rows = []
        for index in range(info.batch_size):
            expected, *slices = (
                x if axis is None else x.select(axis, index) for x, axis in zip(tensors, axes[1:])
            )
            rows.append((one := replace(step)).apply(expected, slices))
            step.structure = one.structure
        return tuple(map(torch.stack, zip(*rows))), (0,) * len(rows[0])


def _precision(tensors: Sequence[torch.Tensor]) -> str:
    dtypes = [x.dtype.to_real() for x in tensors if _is_inexact(x)]
    return str(functools.reduce(torch.promote_types, dtypes)).removeprefix("torch.") if dtypes else ""


def _call(bridge: Bridge, args: Any, kwargs: Any) -> Tree:
    op, arguments, tensors = split_arguments(args, kwargs, torch.is_tensor, _precision)
    step = _Step(bridge, op, arguments, config_arguments())
    leaves = step.apply(None, tensors)[1:]
    return trees.unflatten(step.structure, leaves)


def call(bridge: Bridge, args: Any, kwargs: Any) -> Tree:
    """The function's result. ``torch.compile``, whose import is slow, must not follow the call into NumPy."""
    may_compile = "torch._dynamo" in sys.modules
    return (torch.compiler.disable(_call) if may_compile else _call)(bridge, args, kwargs)
