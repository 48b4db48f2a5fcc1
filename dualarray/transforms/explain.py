"""`explain`: run a function and report what it did."""

from collections.abc import Callable
from typing import Any, Literal

from dualarray.array.dualarray import DualArray
from dualarray.backends.cpu import backend as cpu
from dualarray.backends.cuda import backend as cuda
from dualarray.compiler.evaluation import observer, planned_target
from dualarray.core.devices import CPU, Device
from dualarray.core.settings import config
from dualarray.core.source_lines import tracking
from dualarray.core.tracebacks import with_short_tracebacks
from dualarray.core.values import evaluate
from dualarray.ir.tiled_launch import AnyLaunch
from dualarray.transforms import trees
from dualarray.transforms.adoption import call_adopted
from dualarray.transforms.conversion import Boundary
from dualarray.transforms.report import Report, Reporter


@with_short_tracebacks
def explain(f: Callable[..., Any], *args: Any, target: Literal["cpu", "cuda"] | None = None) -> Report:
    """Call ``f(*args)`` and report its kernels, its tape, and what forced each evaluation.

    To see a gradient, pass ``grad(f)``. Arrays among the arguments are passed as DualArrays, and the
    results are evaluated and dropped. Print the report for a summary; a notebook draws it as a picture.

    Args:
        target: the back end whose source to show. ``"cuda"`` needs no GPU: the function runs where its
            arguments are, fused at every size as it would be on a GPU.
    """
    if target not in (None, "cpu", "cuda"):
        raise ValueError(f"explain: target must be 'cpu', 'cuda' or None, received {target!r}")
    if not callable(f):
        raise TypeError(f"explain: needs a function, received {type(f).__name__}; write explain(f, x)")

    def printer(launch: AnyLaunch, device: Device) -> str:
        return (cpu if target == "cpu" or (not target and device is CPU) else cuda).source(launch)

    reporter = Reporter(printer)
    leaves, structure = trees.flatten(args)
    with Boundary("explain", f, leaves, None, borrow=False) as boundary:
        args = boundary.constant(args, leaves, structure)
        _evaluate_arrays(args, "the arguments")
        token, planned = observer.set(reporter), planned_target.set(cuda.TARGET if target == "cuda" else None)
        tracked = tracking.set(True)
        try:
            with config(fusion="always" if target == "cuda" else None):
                _evaluate_arrays(call_adopted(f, args), "the results")
        finally:
            observer.reset(token)
            tracking.reset(tracked)
            planned_target.reset(planned)
    return reporter.report


def _evaluate_arrays(tree: Any, reason: str) -> None:
    evaluate([leaf._read() for leaf in trees.flatten(tree)[0] if isinstance(leaf, DualArray)], reason)
