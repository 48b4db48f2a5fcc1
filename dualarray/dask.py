"""Gradients over data in Dask arrays. Importing this module also makes `DualArray` a chunk type of Dask's."""

import dataclasses
import functools
import math
import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.autodiff.levels import innermost
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.settings import config, config_arguments
from dualarray.transforms import reverse, trees
from dualarray.transforms.argnums import checked_argnums
from dualarray.transforms.transformed import returns_function
from dualarray.transforms.trees import Structure, Tree

try:
    import dask
    import dask.array as da
    from dask.diagnostics import ProgressBar
except ImportError as error:
    error.add_note("dualarray.dask needs Dask: pip install 'dask[array,distributed]'")
    raise

__all__ = ["value_and_grad"]

da.register_chunk_type(DualArray)

_NAME = "dask.value_and_grad"


class _Job:
    """One call without its Dask arrays, which a worker receives once for all of its chunks."""

    def __init__(self, transform: Callable[[], Any], leaves: Sequence[Any], structure: Structure) -> None:
        self._transform, self._structure = transform, structure
        self._places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, da.Array)]
        self._leaves = [None if isinstance(leaf, da.Array) else leaf for leaf in leaves]
        # Dask runs a task on each core, and a worker has its own devices.
        self._settings: dict[str, Any] = config_arguments() | {"threads": 1}

    def run(self, *chunks: Any) -> np.ndarray[Any, Any]:
        leaves = list(self._leaves)
        for place, chunk in zip(self._places, chunks):
            leaves[place] = chunk
        args, kwargs = trees.unflatten(self._structure, leaves)
        with config(**self._settings):
            return np.array([_Share(self._transform()(*args, **kwargs))])


@dataclasses.dataclass
class _Share:
    """The value and gradient over some chunks, as one element of a Dask array of objects."""

    tree: Tree

    def __add__(self, other: "_Share") -> "_Share":
        (ours, structure), (theirs, _) = trees.flatten(self.tree), trees.flatten(other.tree)
        return _Share(trees.unflatten(structure, list(map(operator.add, ours, theirs))))


@returns_function
def value_and_grad(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    *,
    device: str | None = None,
    partials: reverse.Partials = "auto",
    progress: bool = False,
) -> Callable[..., Any]:
    """The value and gradient of `f`, summed over the chunks of the Dask arrays among its arguments.

    `f` is called once for each run of rows, with those rows of every Dask array and the whole of every other
    argument. So it must be a sum over rows: divide by the count, and add a penalty, outside it. The work goes
    to Dask's current scheduler, and the result is ``(value, gradient)``, as from `dualarray.value_and_grad`.

    Args:
        argnums: the positional arguments to differentiate, which hold no Dask arrays.
        device: where each worker computes; by default, where its chunk and the other arguments are.
        partials: as for `dualarray.grad`.
        progress: show Dask's progress bar during each call.
    """
    transform = functools.partial(reverse.value_and_grad, f, argnums, device=device, partials=partials)
    transform()  # so that bad options are refused here, and not on a worker
    chosen = np.atleast_1d(checked_argnums(_NAME, argnums)).tolist()

    @functools.wraps(f, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        if innermost() is not None:
            raise DerivativeError(
                f"{_NAME}: another transform cannot follow it to Dask's workers, at {user_line()}. "
                "Call it outside, or give it to custom_vjp as the rule."
            )
        for number in chosen:
            if any(map(dask.is_dask_collection, trees.flatten(args[number:][:1])[0])):
                raise TypeError(
                    f"{_NAME}: argument {number} is differentiated, so it must be in memory, but it holds a "
                    "Dask array. Call .compute() on it, or choose the parameters with argnums."
                )
        leaves, structure = trees.flatten((args, kwargs))
        shares = _shares(_Job(transform, leaves, structure), _data(leaves))
        return _computed(shares.sum(), progress)

    return transformed


def _data(leaves: Sequence[Any]) -> list[Any]:
    arrays = [leaf for leaf in leaves if dask.is_dask_collection(leaf)]
    if not arrays or not all(isinstance(array, da.Array) and array.ndim for array in arrays):
        raise TypeError(
            f"{_NAME}: needs Dask arrays with rows among the arguments, received {arrays or 'none'}. "
            "Make them with dask.array.from_array, or a frame's .to_dask_array(lengths=True)."
        )
    rows = [array.shape[0] for array in arrays]
    if len(arrays) > 1 and (any(map(math.isnan, rows)) or len(set(rows)) > 1):
        raise ValueError(
            f"{_NAME}: the Dask arrays must have one known number of rows, received {rows}. "
            "Call .compute_chunk_sizes() on those with nan, and .compute() on any that every chunk needs whole."
        )
    return arrays


def _shares(job: _Job, arrays: Sequence[Any]) -> Any:
    """A Dask array of one `_Share` a chunk. As a blockwise layer, it fuses with whatever makes the chunks."""
    token, operands = uuid.uuid4().hex, []
    for number, array in enumerate(arrays):
        others = range(1, array.ndim)
        whole_rows = array.rechunk(dict.fromkeys(others, -1)) if math.prod(array.numblocks[1:]) > 1 else array
        operands += [whole_rows, ("row", *(f"{number}.{axis}" for axis in others))]
    shared = dask.delayed(job, name=f"arguments-{token}", traverse=False)
    return da.blockwise(
        _Job.run,
        ("row",),
        *(shared, None, *operands),
        name=f"value_and_grad-{token}",
        adjust_chunks={"row": 1},
        concatenate=True,
        meta=np.empty(0, object),
    )


def _computed(total: Any, progress: bool) -> Tree:
    client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
    if not progress:
        share = total.compute()
    elif hasattr(client, "scheduler"):
        import distributed

        future = client.compute(total)
        distributed.progress(future, notebook=False)
        share = future.result()
    else:
        with ProgressBar():
            share = total.compute()
    return np.asarray(share).item().tree
