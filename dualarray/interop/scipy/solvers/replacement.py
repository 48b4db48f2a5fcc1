"""What takes the place of a solver in an adopted module."""

from collections.abc import Callable
from typing import Any

from scipy.optimize import OptimizeResult

from dualarray.interop.marshalling import writable
from dualarray.interop.proxy import Replacement
from dualarray.interop.scipy.replacements import accepts
from dualarray.loops.marks import recording
from dualarray.loops.symbols import NotRollable


class Solver(Replacement):
    """Every call goes to the implementation, since a derivative can hide in a callback's closure."""

    def __init__(self, name: str, original: Any, implementation: Callable[..., Any]) -> None:
        super().__init__(original)
        self._name, self._implementation = name, implementation

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if recording.get() is not None:  # the arguments of a solver are examined in Python
            raise NotRollable(f"it calls {self._name}")
        if not accepts(self.__wrapped__, args, kwargs):  # SciPy words the error
            return self.__wrapped__(*args, **kwargs)
        result = self._implementation(*args, **kwargs)
        return result if isinstance(result, OptimizeResult) else writable(result)
