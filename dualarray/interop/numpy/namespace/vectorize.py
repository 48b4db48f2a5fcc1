"""Python functions that are called once for each element, which may carry a derivative."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.api import manipulation
from dualarray.api.arguments import as_array
from dualarray.array.dualarray import DualArray
from dualarray.array.operands import holds_arrays
from dualarray.interop.marshalling import as_objects, from_numpy, is_numeric, stack_nested
from dualarray.interop.numpy.namespace.constructors import array
from dualarray.interop.numpy.namespace.dispatchers import Ufunc
from dualarray.interop.registry import entry_of, replace, replaces


class vectorize(np.vectorize):
    """As ``numpy.vectorize``. For speed rather than convenience, see `dualarray.elementwise`."""

    __module__: Any = "dualarray.numpy"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not callable(self.pyfunc):
            return super().__call__(*args, **kwargs)  # a decorator with options
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        mapped = [key for key in given if key not in self.excluded]
        operands = [stack_nested("vectorize", given[key]) for key in mapped]

        def call(*items: Any) -> Any:
            current = given | dict(zip(mapped, items))
            return self.pyfunc(
                *[current[place] for place in range(len(args))], **{key: current[key] for key in kwargs}
            )

        if not mapped:
            return call()
        shape, results, first = (
            self._on_cores(call, operands) if self.signature else self._on_elements(call, operands)
        )
        if not results:
            return from_numpy(super().__call__(*args, **kwargs))
        columns = list(zip(*results)) if isinstance(results[0], tuple) else [results]
        firsts = first if isinstance(first, tuple) else (first,)
        dtypes = self.otypes or [array(each).dtype.char for each in firsts]
        outputs = [_assembled(list(column), dtype, shape) for column, dtype in zip(columns, dtypes)]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def _on_elements(
        self, call: Callable[..., Any], operands: list[Any]
    ) -> tuple[tuple[int, ...], list[Any], Any]:
        objects = np.broadcast_arrays(*[np.asarray(as_objects(x), object) for x in operands])
        rows, results, first = list(zip(*[x.flat for x in objects])), [], None
        if rows and self.otypes is None:
            # NumPy learns the dtypes from a call of its own, on NumPy scalars, which may draw random numbers.
            first = call(*[(x if isinstance(x, DualArray) else np.asarray(x)).flat[0] for x in operands])
            results = [first] if self.cache else []
        return objects[0].shape, results + [call(*row) for row in rows[len(results) :]], first

    def _on_cores(
        self, call: Callable[..., Any], operands: list[Any]
    ) -> tuple[tuple[int, ...], list[Any], Any]:
        cores = [
            re.findall(r"\w+", each) for each in re.findall(r"\(.*?\)", str(self.signature).split("->")[0])
        ]
        arrays = [x if isinstance(x, DualArray) else from_numpy(np.array(x)) for x in operands]
        if len(cores) != len(arrays):
            raise TypeError(
                f"vectorize: {self.signature} takes {len(cores)} arguments, received {len(arrays)}"
            )
        lengths: dict[str, int] = {}
        for x, core in zip(arrays, cores):
            own = zip(reversed(core), reversed(x.shape))
            if x.ndim < len(core) or any(lengths.setdefault(name, n) != n for name, n in own):
                shapes = [x.shape for x in arrays]
                raise ValueError(f"vectorize: shapes {shapes} do not fit the signature {self.signature}")
        splits = [x.ndim - len(core) for x, core in zip(arrays, cores)]
        shape = manipulation.broadcast_shapes(*[x.shape[:split] for x, split in zip(arrays, splits)])
        arrays = [np.broadcast_to(x, shape + x.shape[split:]) for x, split in zip(arrays, splits)]
        results = [call(*[x[index] for x in arrays]) for index in np.ndindex(shape)]
        outputs = re.findall(r"\(.*?\)", str(self.signature).split("->")[1])
        for result in results:
            for x, core in zip(result if isinstance(result, tuple) else (result,), outputs):
                own = zip(reversed(re.findall(r"\w+", core)), reversed(np.shape(x)))
                if any(lengths.setdefault(name, n) != n for name, n in own):
                    raise ValueError(
                        f"vectorize: a result of shape {np.shape(x)} does not fit {self.signature}"
                    )
        return shape, results, results[0] if results else None


def _assembled(results: list[Any], dtype: Any, shape: tuple[int, ...]) -> Any:
    if np.dtype(dtype).kind == "O" and not holds_arrays(results):
        return np.fromiter(results, object, len(results)).reshape(shape)
    stacked = as_array("vectorize", results) if holds_arrays(results) else np.array(results, dtype)
    if np.dtype(dtype).kind != "O":
        stacked = array(stacked, dtype, copy=None) if is_numeric(stacked) else stacked.astype(dtype)
    return stacked.reshape(shape + stacked.shape[1:])


def _converted(original: Any) -> vectorize:
    ours = object.__new__(vectorize)
    vars(ours).update(vars(original))
    return ours


replace(np.vectorize, vectorize)
entry_of(np.vectorize).replace_instance = _converted


@replaces("frompyfunc")
def frompyfunc(func: Any, /, nin: int, nout: int, **options: Any) -> Ufunc:
    return Ufunc(np.frompyfunc(func, nin, nout, **options))
