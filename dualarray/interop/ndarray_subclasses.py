"""Subclasses of ndarray that are written in Python, such as masked arrays and arrays with units, with derivatives.

Note [Shells]. An instance that must carry a derivative is a *shell*: a real ndarray, of a class that derives first
from the subclass and then from `Shell`. The subclass's own code runs on it, adopted, and wherever that calls on
ndarray it arrives at `Shell`, which computes with the DualArray inside. The elements in its memory are objects that
refuse to be numbers, so compiled code cannot read it without an error. Constants get ordinary instances.
"""

import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from dualarray.array.dualarray import DualArray, wrap_array
from dualarray.array.foreign import Boxed, is_subclassed, plain_classes
from dualarray.array.hooks import hooks
from dualarray.array.operands import to_value
from dualarray.core.errors import DerivativeError, user_line
from dualarray.core.values import Traced, is_active, primal_data
from dualarray.interop import matrix
from dualarray.interop.subclasses import BINARY_OPERATORS, OTHER_OPERATORS
from dualarray.transforms.adoption import adopted, adopter, unadopted
from dualarray.transforms.trees import mapped

_set_class = vars(object)["__class__"].__set__
#: The functions that call a method of their argument although ndarray has none of their name.
_BY_METHODS = (np.amax, np.amin, np.around, np.real, np.imag, np.shape, np.ndim, np.size)
#: Those that are not written in terms of others, and give an array like their argument.
_LIKE = (
    np.broadcast_arrays,
    np.broadcast_to,
    np.copy,
    np.empty_like,
    np.full_like,
    np.ones_like,
    np.zeros_like,
)


def _refuse(*unused: Any, **options: Any) -> NoReturn:
    raise DerivativeError(
        f"compiled code would drop the derivative of an instance of a subclass of ndarray, at {user_line()}. "
        "Give it np.asarray(x), through xp.numerical if it needs the numbers."
    )


class _Element:
    """What a shell has in its memory."""


for _name in ("float", "complex", "int", "bool", "abs", "neg", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Element, f"__{_name}__", _refuse)
for _name in ("add", "sub", "mul", "truediv", "pow"):
    setattr(_Element, f"__{_name}__", _refuse)
    setattr(_Element, f"__r{_name}__", _refuse)
_MEMORY = np.array(_Element())


def _varies(x: Any) -> bool:
    """Whether an array carries a derivative, a batch, or an input of `jit`."""
    x = x._array if isinstance(x, Boxed) else x
    return isinstance(x, DualArray) and (
        is_active(value := x._stored()) or type(primal_data(value)) is Traced
    )


def _leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(lambda x: found.append(x) or x, tree)  # type: ignore[func-returns-value]
    return found


def _bare(x: Any) -> Any:
    if isinstance(x, Boxed):
        return x._array
    return np.ndarray.view(x, np.ndarray) if is_subclassed(x) else x


def _on_host(x: Any) -> Any:
    """A constant as NumPy would have it."""
    if isinstance(x, Boxed):
        return as_instance(x)
    return (np.asarray(x)[()] if x._kind else np.asarray(x)) if isinstance(x, DualArray) else x


def adopt(kind: type, *others: Any) -> None:
    """Have the code of a subclass adopted, which NumPy's masked arrays are only from the moment that they need it."""
    adoption: Any = adopter()
    if adoption is not None:
        is_masked = any(base.__module__.startswith("numpy.ma") for base in kind.__mro__)
        adoption.ask_for(("numpy.ma",) if is_masked else (), kind, *others)


@functools.cache
def _shell_class(kind: type) -> type:
    members = {"__module__": kind.__module__, "__class__": property(lambda self: kind), "_subclass": kind}
    return type(kind)(kind.__name__, (kind, Shell), members)


def _shell(array: DualArray, kind: type) -> Any:
    """A shell whose ``__array_finalize__`` has not been called."""
    shell = np.broadcast_to(_MEMORY, array.shape).view(_Blank)
    shell._array = wrap_array(array._read()) if array._kind else DualArray._on(array._storage, array._chain)
    if kind is not np.ndarray:
        adopt(kind)
        try:
            _set_class(shell, _shell_class(kind))
        except TypeError:
            raise DerivativeError(
                f"{kind.__name__} is a subclass of ndarray with slots or compiled parts, which cannot hold a "
                f"derivative, at {user_line()}. Keep the array in an attribute."
            ) from None
    return shell


def view_as(array: DualArray, kind: Any, source: Any = None, writable: bool = False) -> Any:
    """An instance of a subclass on the elements of `array`, finalised from `source` as NumPy would.

    It is a shell if the array varies, or if it must be `writable` with derivatives.
    """
    kind = getattr(kind, "_subclass", unadopted(kind))
    if kind is np.ndarray:
        return array
    result = _shell(array, kind) if writable or _varies(array) else np.asarray(array).view(kind)
    if isinstance(source, Shell) and source._subclass is np.ndarray:
        source = None
    if source is not None or isinstance(result, Shell):
        result.__array_finalize__(np.broadcast_to(_MEMORY, array.shape) if source is None else source)
    return result


def as_shell(x: Any, array: DualArray | None = None) -> Any:
    """A shell with the attributes of an ordinary instance, and with its elements unless others are given."""
    if isinstance(x, Boxed) or not is_subclassed(x):
        return x
    shell = _shell(
        wrap_array(to_value("a subclass of ndarray", _bare(x))) if array is None else array, type(x)
    )
    vars(shell).update(getattr(x, "__dict__", ()))
    return shell


def as_shells(tree: Any) -> Any:
    return mapped(as_shell, tree)


def as_instance(shell: Any) -> Any:
    """The ordinary instance for a shell that carries no derivative."""
    instance = np.asarray(shell._array).view(shell._subclass)
    if shell._subclass is not np.ndarray:
        vars(instance).update(mapped(_on_host, vars(shell)))
    return instance


def _first(operands: Iterable[Any]) -> Any:
    """The operand whose class the result takes, or None."""
    found = [x for x in operands if is_subclassed(x) and type(x) is not _Blank]
    return max(found, key=lambda x: x.__array_priority__, default=None)


def is_involved(operands: Iterable[Any]) -> bool:
    """Whether a call has a shell among its arguments, or in adopted code, any instance of a subclass."""
    return any(
        is_subclassed(x) and (isinstance(x, Boxed) or adopter() is not None)
        for each in operands
        for x in (
            each
            if type(each) in (list, tuple) and each and isinstance(each[0], (np.ndarray, DualArray))
            else (each,)
        )
    )


def without_variables(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """NumPy's own result, or NotImplemented if an argument varies."""
    if any(map(_varies, _leaves((args, kwargs)))):
        return NotImplemented
    args, kwargs = mapped(_on_host, (args, kwargs))
    return function(*args, **kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    if (result := without_variables(getattr(ufunc, method), inputs, kwargs)) is not NotImplemented:
        return result
    inputs = [x if method == "at" and not place else as_shell(x) for place, x in enumerate(inputs)]
    shells = [x for x in (*inputs, *kwargs.get("out", ())) if isinstance(x, Shell)]
    for shell in sorted(shells, key=lambda x: -len(type(x).__mro__)):
        if (result := shell.__array_ufunc__(ufunc, method, *inputs, **kwargs)) is not NotImplemented:
            return result
    return NotImplemented if shells else hooks.ufunc(ufunc, method, tuple(map(_bare, inputs)), kwargs)


def call_function(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if (result := without_variables(function, args, kwargs)) is not NotImplemented:
        return result
    args = args if function is np.copyto else as_shells(args)
    shells = [x for x in _leaves((args, kwargs)) if isinstance(x, Shell)]
    if not shells:
        return hooks.function(function, *mapped(_bare, (args, kwargs)))
    shell = max(shells, key=lambda x: len(type(x).__mro__))
    return shell.__array_function__(function, (type(shell),), args, kwargs)


def operate(name: str, left: Any, right: Any, out: Any = None) -> Any:
    """An operator between a DualArray and an instance of a subclass, by the name of its ufunc."""
    ufunc = getattr(np, name)
    if out is not None:
        return call_ufunc(ufunc, "__call__", (left, right), {"out": out})
    if (
        result := without_variables(getattr(operator, _OPERATORS[name]), (left, right), {})
    ) is not NotImplemented:
        return result
    # Between ndarrays, Python gives the subclass's own operator its turn.
    left, right = (_shell(x, np.ndarray) if isinstance(x, DualArray) else as_shell(x) for x in (left, right))
    return getattr(operator, _OPERATORS[name])(left, right)


_OPERATORS = {ufunc.__name__: f"__{name}__" for name, ufunc in (BINARY_OPERATORS | OTHER_OPERATORS).items()}
_OPERATORS |= {"matmul": "matmul", "left_shift": "lshift", "right_shift": "rshift"}


def _overrides_ufuncs(x: Any) -> bool:
    """Whether the operand's class handles ufuncs itself, so that those of ndarray and `Shell` must yield to it."""
    method = getattr(type(x), "__array_ufunc__", np.ndarray.__array_ufunc__)
    is_ours = isinstance(x, DualArray) or type(x) in plain_classes
    return not is_ours and method not in (np.ndarray.__array_ufunc__, Shell.__array_ufunc__)


class _Probe(np.ndarray[Any, Any]):
    """A subclass that adds nothing."""


def _keeps_class(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """Whether NumPy's function gives an instance of the subclass, as it shows for numbers of the same shapes."""

    def sample(x: Any) -> Any:
        array = _bare(x)
        numbers = matrix.sample(array, False) if isinstance(array, DualArray) else array
        return np.asarray(numbers).view(_Probe) if is_subclassed(x) else numbers

    with adopted(None), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        args, kwargs = mapped(sample, (args, kwargs))
        return _Probe in map(type, _leaves(function(*args, **kwargs)))


class Shell(Boxed):
    """The methods of ndarray, on the DualArray inside. See Note [Shells]."""

    __slots__ = ()
    _subclass: type = np.ndarray

    def _like(self, result: Any) -> Any:
        return view_as(result, self._subclass, self) if type(result) is DualArray else result

    def __getattr__(self, name: str) -> Any:
        if name == "_array":  # compiled code has made this one
            _refuse()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(_overrides_ufuncs, (*inputs, *kwargs.get("out", ())))):
            return NotImplemented
        result = hooks.ufunc(ufunc, method, *mapped(_bare, (inputs, kwargs)))
        model, outs = _first(inputs), kwargs.get("out") or (None,) * ufunc.nout
        results = []
        for place, (each, out) in enumerate(zip(result if type(result) is tuple else (result,), outs)):
            if (
                each is not None
                and (owner := model if out is None else out) is not None
                and is_subclassed(owner)
            ):
                context = (ufunc, (*inputs, *kwargs.get("out", ())), place) if method == "__call__" else None
                each = as_shell(owner).__array_wrap__(each if out is None else out, context, False)
            results.append(each if out is None else out)
        return tuple(results) if type(result) is tuple else results[0]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array if type(array) is type(self) else self._like(_bare(array))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any, /) -> Any:
        model = _first(_leaves((args, kwargs)))
        if type(self) is _Blank and model is not None:
            return call_function(function, args, kwargs)
        by_methods = hasattr(np.ndarray, function.__name__) or function in _BY_METHODS
        is_python = inspect.isfunction(getattr(function, "__wrapped__", None)) and function not in _COMPILED
        if (
            model is not None
            and is_python
            and function not in _LIKE
            and (by_methods or _keeps_class(function, args, kwargs))
        ):
            return np.ndarray.__array_function__(self, function, (np.ndarray,), args, kwargs)
        result = hooks.function(function, *mapped(_bare, (args, kwargs)))
        if model is None or function not in (*_LIKE, np.dot) or not _keeps_class(function, args, kwargs):
            return result
        return mapped(lambda x: x if x._kind else view_as(x, type(model), model, writable=True), result)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        if inspect.isclass(dtype) and issubclass(dtype, np.ndarray):
            dtype, type = None, dtype
        return view_as(self._array.view(dtype), self._subclass if type is None else type, self)

    def __getitem__(self, key: Any, /) -> Any:
        part = self._array[mapped(_bare, key)]
        return part if part._kind else self._like(part)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        self._array[mapped(_bare, key)] = _bare(value)

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(len(self)))

    def __copy__(self) -> Any:
        return self._like(self._array.copy())

    def __deepcopy__(self, memo: Any, /) -> Any:
        return self._like(self._array.copy())

    def __reduce_ex__(self, protocol: Any, /) -> Any:
        return as_instance(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._array!r})"


#: Functions whose Python body only has the docstring, or hands its arguments to compiled code at once.
_COMPILED = (
    np.bincount,
    np.concatenate,
    np.copyto,
    np.dot,
    np.einsum,
    np.inner,
    np.putmask,
    np.vdot,
    np.where,
)


def _forwarding(name: str, keeps_class: bool) -> Callable[..., Any]:
    def method(self: Shell, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = mapped(_bare, (args, kwargs))
        subok = kwargs.pop("subok", True)
        result = getattr(self._array, name)(*args, **kwargs)
        return (
            self
            if result is self._array and subok
            else self._like(result)
            if keeps_class and subok
            else result
        )

    return method


def _attribute(name: str, keeps_class: bool) -> property:
    def get(self: Shell) -> Any:
        found = getattr(self._array, name)
        return self._like(found) if keeps_class else found

    def assign(self: Shell, value: Any) -> None:
        setattr(self._array, name, _bare(value))
        if name == "shape":
            vars(np.ndarray)["shape"].__set__(self, value)

    return property(get, assign)


# Sums, products and extremes are left to ndarray's own methods, which call ufuncs and so reach the subclass's.
_KEEPING = (
    "astype choose clip compress conj conjugate copy diagonal dot flatten mean ravel repeat reshape round squeeze std "
    "swapaxes take trace transpose var"
)
_PLAIN = (
    "argmax argmin argpartition argsort fill item nonzero partition put searchsorted setflags sort tobytes tolist "
    "__bool__ __complex__ __contains__ __float__ __format__ __index__ __int__ __str__"
)
for _names, _keeps in ((_KEEPING, True), (_PLAIN, False)):
    for _name in _names.split():
        setattr(Shell, _name, _forwarding(_name, _keeps))
for _name in ("T", "mT", "real", "imag"):
    setattr(Shell, _name, _attribute(_name, True))
for _name in ("dtype", "flags", "flat", "itemsize", "nbytes", "shape", "strides"):
    setattr(Shell, _name, _attribute(_name, False))


class _Blank(Shell):
    """A shell of no subclass. It has a ``__dict__``, so that its class can become that of one."""
