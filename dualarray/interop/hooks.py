"""Connects the lower layers to interoperation, most of which is imported on first use."""

from typing import Any

from dualarray.array import dualarray, sparse
from dualarray.interop.numpy.functions.dispatch import call_function
from dualarray.interop.numpy.ufuncs.ufunc_dispatch import call_ufunc
from dualarray.transforms import adoption


def _adoption(packages: tuple[str, ...]) -> adoption.Context:
    from dualarray.interop.adoption.reachability import Adoption

    adoption.hooks.context = Adoption
    return Adoption(packages)


def _sparse_operator(name: str, left: Any, right: Any) -> Any:
    from dualarray.interop.scipy.sparse.matrix import operate

    return operate(name, left, right)


dualarray.hooks.ufunc, dualarray.hooks.function = call_ufunc, call_function
adoption.hooks.context = _adoption
sparse.hooks.operate = _sparse_operator
