"""The functions that make a ``numpy.matrix``."""

from typing import Any

import numpy as np

from dualarray.array.dualarray import DualArray
from dualarray.interop.matrix import Matrix, as_matrix
from dualarray.interop.numpy.namespace.constructors import array
from dualarray.interop.proxy import class_proxy
from dualarray.interop.registry import replace, replaces
from dualarray.pyinternals.call_sites import outside_variables


def matrix(data: Any, dtype: Any = None, copy: bool = True) -> Any:
    if type(data) is Matrix and not copy and dtype is None:
        return data
    if isinstance(data, np.ndarray) and not copy:  # it must share the memory
        return np.matrix(data, dtype, copy)
    elements = array(np.matrix(data) if isinstance(data, str) else data, dtype, copy=copy or None)
    return as_matrix(elements) if isinstance(elements, DualArray) else np.matrix(elements, dtype, copy)


replace(np.matrix, class_proxy(np.matrix, matrix, public=True))


@replaces("asmatrix")
def asmatrix(data: Any, dtype: Any = None) -> Any:
    return matrix(data, dtype, copy=False)


@replaces("bmat")
def bmat(obj: Any, ldict: Any = None, gdict: Any = None) -> Any:
    if isinstance(obj, str):
        if gdict is None:
            ldict, gdict = outside_variables()
        names = {**gdict, **ldict}
        obj = [[names[name] for name in row.replace(",", " ").split()] for row in obj.split(";")]
    if not isinstance(obj, (list, tuple)):
        return matrix(obj)
    rows = obj if isinstance(obj[0], (list, tuple)) else [obj]
    return matrix(np.concatenate([np.concatenate(list(map(array, row)), axis=-1) for row in rows]))
