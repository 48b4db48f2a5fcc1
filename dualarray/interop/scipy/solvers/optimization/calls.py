"""What the calls of ``scipy.optimize`` share: SciPy's own attempt, named arguments, and results that refuse."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from scipy import optimize

from dualarray.array.dualarray import DualArray
from dualarray.interop.marshalling import Holder
from dualarray.interop.scipy.solvers.arrays import Variable, for_scipy, is_variable, plain
from dualarray.interop.scipy.solvers.replacement import Solver
from dualarray.interop.scipy.solvers.search import Report
from dualarray.transforms.solver_support import Fault, refusing_derivative

_CONSTRAINTS = (optimize.Bounds, optimize.LinearConstraint, optimize.NonlinearConstraint)
#: Functions among the arguments that are not part of the problem.
_OBSERVERS = ("callback", "method", "workers")

_BY_PRODUCT = Fault(
    "that entry is a by-product of the search",
    "Compute it from the solution, with hessian or jacobian, or use stop_gradient on it.",
)


def _for_attempt(argument: Any) -> Any:
    """An argument for SciPy's own attempt. Raises `Variable` if that must not be made."""
    if isinstance(argument, Holder) or is_variable(argument):
        raise Variable
    if isinstance(argument, _CONSTRAINTS):
        argument = copy.copy(argument)
        vars(argument).update(_for_attempt(vars(argument)))
    elif type(argument) is dict:
        return {key: _for_attempt(each) for key, each in argument.items()}
    elif type(argument) in (list, tuple):
        return type(argument)(map(_for_attempt, argument))
    elif callable(argument) and not isinstance(argument, type):
        return functools.wraps(argument, updated=())(for_scipy(argument))
    return plain(argument)


def _call(original: Any, implementation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    signature = inspect.signature(original)
    given = signature.bind(*args, **kwargs).arguments
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(given.pop(name, {}))
    first = next(iter(given))
    positional = [key for key, each in signature.parameters.items() if each.kind is each.POSITIONAL_ONLY]
    with contextlib.suppress(Variable):
        # The extra arguments reach only the callbacks, whose results tell whether they matter.
        kept = {
            key: each if key in (*_OBSERVERS, "args") else _for_attempt(each) for key, each in given.items()
        }
        return original(*[kept.pop(key) for key in positional], **kept)
    return implementation(original, given.pop(first), **given)


def optimizer(name: str, original: Any, implementation: Callable[..., Any]) -> Solver:
    """The replacement whose implementation gets the original, the first argument, and the others by name."""
    return Solver(name, original, functools.partial(_call, original, implementation))


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    return {key: plain_options(each) if type(each) is dict else plain(each) for key, each in options.items()}


def order_for(options: dict[str, Any], order: int) -> int:
    """The `order` for `search`. An observer is Python of the user's, which no replay may skip."""
    return -1 if any(callable(options.get(key)) for key in _OBSERVERS) else order


def finished(name: str, report: Report, sources: Sequence[Any], **entries: Any) -> Report:
    """The report with these entries. Its other floats depend on `sources` in ways that are not followed."""
    for key in report:
        entry: Any = dict.__getitem__(report, key)  # without reading what is deferred
        if key not in entries and isinstance(entry, DualArray) and entry.dtype.kind in "fc":
            entries[key] = refusing_derivative(entry, sources, f"{name}(...).{key}", _BY_PRODUCT, lazily=True)
    report.update(entries)
    return report
