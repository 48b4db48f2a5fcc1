"""The methods by which SciPy's, pandas's and xarray's containers give ndarrays, which a script goes on to use.

Their instances can come from anywhere, so the classes are patched, and only for code that needs it.
"""

import functools
import operator
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from dualarray.array.foreign import redirected
from dualarray.capture.libraries import is_adopted
from dualarray.interop import xarray
from dualarray.interop.adoption import patches
from dualarray.interop.adoption.captured import captured_if_possible
from dualarray.interop.marshalling import from_numpy, is_numeric
from dualarray.interop.matrix import as_matrix
from dualarray.pyinternals import xarray_options
from dualarray.pyinternals.call_sites import caller_globals
from dualarray.transforms.adoption import adopter


def _dense(result: Any) -> Any:
    is_matrix = type(result) is np.matrix and is_numeric(result.A)
    return as_matrix(from_numpy(result.A)) if is_matrix else from_numpy(result)


#: For each method: a module, its classes that have the method, and what becomes of the result.
_SPARSE = (
    "scipy.sparse",
    "csr_matrix csc_matrix coo_matrix dia_matrix lil_matrix dok_matrix bsr_matrix csr_array",
    _dense,
)
_PANDAS = ("pandas", "DataFrame Series", captured_if_possible)
_METHODS = {"toarray": _SPARSE, "todense": _SPARSE, "to_numpy": _PANDAS, "values": _PANDAS}
#: For each of xarray's methods: the class and the method to patch, and what makes the replacement.
_XARRAY = {
    **{name: ("DataArray", name, xarray.keeping_derivative) for name in ("to_numpy", "values")},
    **dict.fromkeys(("interp", "interp_like"), ("Dataset", "interp", xarray.differentiable_interp)),
}
NAMES = frozenset({*_METHODS, *_XARRAY, "rolling"})


@functools.cache
def _proxy(original: Any, convert: Callable[[Any], Any]) -> Any:
    function: Any = original.fget if isinstance(original, property) else original

    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        is_users = adopter() is not None and is_adopted(caller_globals())
        return convert(result) if is_users and len(args) == 1 and "out" not in kwargs else result

    return original.getter(method) if isinstance(original, property) else method


def _patch(
    home: str, classes: str, name: str, proxy: Callable[[Any], Any], held: list[tuple[int, Any]]
) -> None:
    """Wherever these classes inherit the method from, if their module is loaded."""
    kinds = [getattr(sys.modules.get(home), each, object) for each in classes.split()]
    for kind in {base for each in kinds for base in each.__mro__ if name in vars(base)} - {dict, object}:
        original = patches.original_at(kind, name, vars(kind)[name])
        patches.install(kind, name, original, proxy(original), held)


def patch_sparse(name: str, proxy: Callable[[Any], Any], held: list[tuple[int, Any]]) -> None:
    """Put what `proxy` makes of a method of SciPy's sparse classes in its place, until `held` is released."""
    _patch(*_SPARSE[:2], name, proxy, held)


def intercept(names: Collection[str], held: list[tuple[int, Any]]) -> None:
    """Patch the methods of these names until `held` is released."""
    for name in names:
        if name in _METHODS:
            home, classes, convert = _METHODS[name]
            _patch(home, classes, name, functools.partial(_proxy, convert=convert), held)
        if name in _XARRAY:
            _patch("xarray", *_XARRAY[name], held)
    # With these, xarray would hand its moving windows to compiled code.
    options = xarray_options.options() if "rolling" in names else {}
    for key in options.keys() & {"use_bottleneck", "use_numbagg"}:
        patches.install(options, key, patches.original_at(options, key, options[key]), False, held)


@functools.cache
def _following_work_arrays(product: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda matrix, other: (
        product(matrix, other)
        if (moved := redirected(other)) is other
        else _PRODUCTS[product.__name__](matrix, moved)
    )


_PRODUCTS: dict[str, Callable[[Any, Any], Any]] = {
    "__matmul__": operator.matmul,
    "__mul__": operator.mul,
    "__rmatmul__": lambda matrix, other: other @ matrix,
    "__rmul__": lambda matrix, other: other * matrix,
    "dot": operator.matmul,
}


def intercept_products(held: list[tuple[int, Any]]) -> None:
    """A sparse matrix would read the memory of an ndarray whose contents have moved. See Note [Work arrays]."""
    for name in _PRODUCTS:
        patch_sparse(name, _following_work_arrays, held)
