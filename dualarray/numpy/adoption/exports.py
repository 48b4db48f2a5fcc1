"""The methods by which SciPy's and pandas's containers give ndarrays, which a script goes on to write to.

Their instances can come from anywhere, so the classes are patched, and only for code that names such a method.
"""

import functools
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from dualarray.array.matrices import as_matrix
from dualarray.numpy.adoption import patches
from dualarray.numpy.adoption.captured import captured_if_possible
from dualarray.numpy.namespace.calls import adopted, is_numeric
from dualarray.numpy.origins import library_of
from dualarray.transforms.adoption import adopter


def _dense(result: Any) -> Any:
    is_matrix = type(result) is np.matrix and is_numeric(result.A)
    return as_matrix(adopted(result.A)) if is_matrix else adopted(result)


#: For each method: a module, its classes that have the method, and what becomes of the result.
_SPARSE = (
    "scipy.sparse",
    "csr_matrix csc_matrix coo_matrix dia_matrix lil_matrix dok_matrix bsr_matrix csr_array",
    _dense,
)
_PANDAS = ("pandas", "DataFrame Series", captured_if_possible)
_METHODS = {"toarray": _SPARSE, "todense": _SPARSE, "to_numpy": _PANDAS, "values": _PANDAS}
NAMES = frozenset(_METHODS)


@functools.cache
def _stand_in(original: Any, convert: Callable[[Any], Any]) -> Any:
    function: Any = original.fget if isinstance(original, property) else original

    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        is_users = adopter() is not None and library_of(sys._getframe(1).f_globals) is None
        return convert(result) if is_users and len(args) == 1 and "out" not in kwargs else result

    return original.getter(method) if isinstance(original, property) else method


def _definers(module: Any, classes: str, name: str) -> Iterator[type]:
    for kind in filter(None, (vars(module).get(each) for each in classes.split())):
        yield next(base for base in kind.__mro__ if name in vars(base))


def intercept(names: Collection[str], held: list[tuple[int, Any]]) -> None:
    """Patch the methods of these names until `held` is released."""
    for name in names:
        home, classes, convert = _METHODS[name]
        for kind in set(_definers(sys.modules[home], classes, name)) if home in sys.modules else ():
            original = patches.original_at(kind, name, vars(kind)[name])
            patches.install(kind, name, original, _stand_in(original, convert), held)
