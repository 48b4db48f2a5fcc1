"""``scipy.optimize``: roots, which SciPy finds and the implicit function theorem differentiates.

At a root ``x`` with the constant Jacobian ``j``, the step ``x - solve(j, f(x))`` leaves the value alone, and makes
one more order of its derivatives right. So there is a step for each transform that is differentiating.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from dualarray.api.arguments import as_array
from dualarray.array.conversions import peek
from dualarray.array.dualarray import wrap
from dualarray.array.operands import to_value
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import open_levels
from dualarray.interop.marshalling import any_active, constant_of, has_arrays, writable
from dualarray.interop.proxy import Replacement
from dualarray.interop.registry import register
from dualarray.interop.scipy.replacements import without_derivative
from dualarray.transforms.forward import jvp
from dualarray.transforms.jacobians import jacfwd


def _plain(x: Any) -> Any:
    return np.array(peek(to_value("a root finder", x), "a root finder"))[()] if has_arrays([x]) else x


def _differentiable(name: str, residual: Callable[[Any], Any], root: Any, coupled: bool) -> Any:
    x: Any = wrap(to_value(name, root))
    error = as_array(name, residual(x.copy()))
    if coupled:
        jacobian = constant_of(jacfwd(lambda x: as_array(name, residual(x)).ravel())(x))
    else:
        jacobian = constant_of(jvp(lambda x: as_array(name, residual(x)), (x,), (np.ones_like(x),))[1])
    for step in range(len({level for level in open_levels(error._read()) if level.differentiates})):
        error = as_array(name, residual(x.copy())) if step else error
        change = error - constant_of(error)
        shift = np.linalg.solve(jacobian, change.ravel()) if coupled else change / jacobian
        x = x - shift.reshape(x.shape)
    return x


class _Finder(Replacement):
    """SciPy's search sees the functions without their derivatives."""

    def __init__(self, name: str, original: Any, coupled: bool) -> None:
        super().__init__(original)
        #: `coupled` says whether each equation may depend on every unknown.
        self._name, self._coupled = name, coupled

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(self.__wrapped__).bind(*args, **kwargs).arguments
        extra = given.pop("args", ())
        extra = extra if isinstance(extra, tuple) else (extra,)
        function, seen = next(iter(given.values())), set()

        def searched(callback: Callable[..., Any]) -> Callable[[Any], Any]:
            def call(x: Any) -> Any:
                value = callback(x, *extra)
                seen.add(any_active([value]))
                return _plain(value)

            return call

        options = {key: searched(x) if callable(x) else _plain(x) for key, x in given.items()}
        found = self.__wrapped__(**options)
        if True not in seen:
            return writable(found)
        if type(found) is tuple or not self._has_converged(options, found):
            raise DerivativeError(
                f"{self._name} has a derivative in dualarray only where it converges, and without full_output, at "
                f"{user_line()}. Give the derivative with custom_vjp otherwise."
            )
        return _differentiable(self._name, lambda x: function(x, *extra), found, self._coupled)

    def _has_converged(self, options: dict[str, Any], root: Any) -> bool:
        """A search of several unknowns only warns if it fails, so it is asked again for a report."""
        if not np.ndim(root):
            return (
                options.get("disp", True) or self.__wrapped__(**options | {"full_output": True})[1].converged
            )
        report = self.__wrapped__(**options | {"full_output": True})
        return report[2] == 1 if self._coupled else report.converged.all()


_OF_ONE_UNKNOWN = ("bisect", "brenth", "brentq", "newton", "ridder", "toms748")
register(scipy.optimize, {**dict.fromkeys(_OF_ONE_UNKNOWN, False), "fsolve": True}, _Finder)
register(
    scipy.optimize, {"linear_sum_assignment": without_derivative(scipy.optimize, "linear_sum_assignment")}
)
