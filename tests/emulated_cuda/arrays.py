"""The emulated ``cupy.ndarray`` and its ufuncs: NumPy computes, and what CuPy refuses is refused."""

import functools
import sys
from types import SimpleNamespace

import numpy as np

from tests.emulated_cuda.departures import DEPARTURES, flushed
from tests.emulated_cuda.machine import DEVICES, Allocation, refuse_capture, state, this_thread
from tests.emulated_cuda.signatures import check_call, real_cupy

_SCALARS = (bool, int, float, complex, np.generic)
_CUDA = 2  # DLPack's number for it


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = this_thread.device if device is None else device

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        if not 0 <= self.id < DEVICES:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self._previous, this_thread.device = this_thread.device, self.id
        return self

    def __exit__(self, *error):
        this_thread.device = self._previous


def allocate(shape, dtype=float, order="C"):
    shape = tuple(shape) if np.iterable(shape) else (shape,)
    if np.dtype(dtype).kind not in "biufc":
        raise ValueError(f"Unsupported dtype {dtype}")
    memory = Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(np.ndarray(shape, dtype, np.asarray(memory), order=order), memory.device)


def copy_of(host):
    array = allocate(host.shape, host.dtype, "F" if host.flags.fnc else "C")
    array._host[...] = host
    return array


def _memory_of(host):
    while isinstance(host.base, np.ndarray):
        host = host.base
    return host.base or host


def _unwrapped(obj, arrays, views):
    if isinstance(obj, ndarray):
        if obj.device.id != this_thread.device and not views:
            raise ValueError(
                f"the array is on device {obj.device.id}, but device {this_thread.device} is current"
            )
        arrays.append(obj)
        return obj._host
    if type(obj) in (tuple, list):
        return type(obj)(_unwrapped(each, arrays, views) for each in obj)
    if hasattr(obj, "__array_ufunc__") and not isinstance(obj, type):
        raise TypeError(f"Unsupported type {type(obj)}")
    return obj


def _wrapped(result, arrays):
    if isinstance(result, (tuple, list)):
        items = [_wrapped(each, arrays) for each in result]
        return items if isinstance(result, list) else tuple(items)
    if not isinstance(result, (np.ndarray, np.generic)):
        return result
    result = np.asarray(result)
    for array in arrays:
        if result is array._host:
            return array
    for array in arrays:
        if _memory_of(result) is _memory_of(array._host):
            return ndarray(result, array.device.id, array if array.base is None else array.base)
    if any(array.device.id != this_thread.device for array in arrays):
        raise ValueError("the array is not on the current device")
    return copy_of(result)


def through_numpy(function, args, kwargs, views=False, name=None):
    """Compute on device memory. A function that only makes `views` needs no device to be current."""
    refuse_capture()
    state.calls += [] if views else [name or function.__name__]
    arrays = []
    args = _unwrapped(args, arrays, views)
    kwargs = {key: _unwrapped(value, arrays, views) for key, value in kwargs.items()}
    with np.errstate(all="ignore"):
        return _wrapped(function(*args, **kwargs), arrays)


class ufunc:
    def __init__(self, name):
        self._real = getattr(real_cupy, name)
        self.name = self.__name__ = self._real.name
        self.nin, self.nout = self._real.nin, self._real.nout
        self._function = DEPARTURES.get(name, getattr(np, name))

    def __call__(self, *args, **kwargs):
        for arg in args:
            if hasattr(arg, "__cupy_override_elementwise_kernel__"):
                return arg.__cupy_override_elementwise_kernel__(self, *args, **kwargs)
        check_call(self._real, args, kwargs)
        for arg in args:
            if not isinstance(arg, (ndarray, *_SCALARS)):
                raise TypeError(f"Unsupported type {type(arg)}")
        kinds = {arg.dtype.kind for arg in args[: self.nin] if isinstance(arg, ndarray)}
        if "c" in kinds and not any("D" in loop for loop in self._real.types):
            raise TypeError(f"Wrong type of arguments for {self.name}")
        return through_numpy(self._compute, args, kwargs, name=self.name)

    def _compute(self, *args, **kwargs):
        operands, outputs = [flushed(x) for x in args[: self.nin]], args[self.nin :]
        if outputs:
            kwargs["out"] = outputs
        return self._function(*operands, **kwargs)


ufunc_named = functools.cache(ufunc)


def _has_interface(obj, in_operator):
    """CuPy is compiled, so a property that it reads sees the frame of whoever applied the operator."""
    if in_operator:
        ask = type("Asker", (), {"__or__": staticmethod(functools.partial(hasattr, obj))})()
        return ask | "__cuda_array_interface__"
    return hasattr(obj, "__cuda_array_interface__")


def _is_handled(obj, in_operator=False):
    return isinstance(obj, (ndarray, np.ndarray, *_SCALARS)) or _has_interface(obj, in_operator)


class _Pointer:
    def __init__(self, mem, ptr):
        self.mem, self.ptr = mem, ptr

    def __add__(self, offset):
        return _Pointer(self.mem, self.ptr + offset)


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host, device, base=None, strides=None):
        if type(host) is tuple:  # CuPy's own form: (shape, dtype, memptr, strides)
            if strides and min(strides) < 0:
                raise ValueError("negative strides are not emulated")
            memory = np.asarray(base.mem)
            host = np.ndarray(host, device, memory, base.ptr - memory.ctypes.data, strides)
            device, base = getattr(base.mem, "device", this_thread.device), None
        layout = ("shape", "dtype", "strides", "ndim", "size", "itemsize", "nbytes")
        vars(self).update({name: getattr(host, name) for name in layout})
        vars(self).update(_host=host, device=Device(device), base=base)

    def __setattr__(self, name, value):
        if name not in ("real", "imag"):
            raise AttributeError(f"setting {name!r} is not emulated")
        getattr(self, name)[...] = value

    @property
    def data(self):
        return _Pointer(_memory_of(self._host), self._host.ctypes.data if self.size else 0)

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(real_cupy.ndarray, name):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        if not callable(real := getattr(real_cupy.ndarray, name)):
            return through_numpy(lambda host: getattr(host, name), (self,), {}, views=True)

        def method(*args, **kwargs):
            check_call(real, (self, *args), kwargs)
            views = name in ("reshape", "transpose", "view", "ravel", "squeeze", "swapaxes")
            return through_numpy(getattr(np.ndarray, name), (self, *args), kwargs, views)

        return method

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key):
        key = key if type(key) is tuple else (key,)
        if all(isinstance(each, (int, np.integer)) for each in key):
            key += (...,)  # one element is a view
        return through_numpy(np.ndarray.__getitem__, (self, key), {}, views=True)

    def __setitem__(self, key, value):
        if not isinstance(value, (ndarray, *_SCALARS)):
            value = asarray(value) if _is_handled(value) and not isinstance(value, np.ndarray) else None
        if value is None:
            raise TypeError("only a CuPy array or a scalar can be assigned")
        through_numpy(np.ndarray.__setitem__, (self, key, value), {})

    def get(self):
        refuse_capture()
        state.calls.append("download")
        state.downloads.append(self.nbytes)
        return self._host.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __complex__(self):
        return complex(self.get())

    def __repr__(self):
        return f"emulated {self._host!r}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, function, method, *inputs, **kwargs):
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        if method != "__call__" or not all(map(_is_handled, (*inputs, kwargs.get("out", 0)))):
            return NotImplemented
        return getattr(sys.modules["cupy"], function.__name__)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        if not all(issubclass(each, (ndarray, np.ndarray)) for each in types):
            return NotImplemented
        module = functools.reduce(getattr, function.__module__.split(".")[1:], sys.modules["cupy"])
        return getattr(module, function.__name__)(*args, **kwargs)

    @property
    def __cuda_array_interface__(self):
        strides = None if self.flags.c_contiguous else self.strides
        layout = {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "strides": strides,
        }
        return layout | {"data": (self.data.ptr, False), "stream": 1, "version": 3}

    def __dlpack_device__(self):
        return _CUDA, self.device.id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        versioned = {"max_version": max_version} if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else {}
        if dl_device == (1, 0) and copy is not False:
            return self.get().__dlpack__(**versioned)
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("CuPy copies in __dlpack__ only to the CPU")
        return self._host.__dlpack__(**versioned)


def _operator(name, reflected=False):
    def method(self, *others):
        operands = (*others, self) if reflected else (self, *others)
        if all(_is_handled(other, in_operator=True) for other in others):
            return getattr(sys.modules["cupy"], name)(*operands)
        handler = getattr(others[0], "__array_ufunc__", None)
        return handler(getattr(np, name), "__call__", *operands) if handler else NotImplemented

    return method


def _in_place(name):
    return lambda self, other: getattr(sys.modules["cupy"], name)(self, other, self)


_ARITHMETIC = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "remainder", "lshift": "left_shift", "rshift": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "matmul": "matmul"},
}
_OTHERS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"},
}
for _short, _name in (_ARITHMETIC | _OTHERS).items():
    setattr(ndarray, f"__{_short}__", _operator(_name))
for _short, _name in _ARITHMETIC.items():
    setattr(ndarray, f"__r{_short}__", _operator(_name, reflected=True))
    setattr(ndarray, f"__i{_short}__", _in_place(_name))


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        exporter = SimpleNamespace(__array_interface__=a.__cuda_array_interface__, owner=a)
        a = ndarray(np.asarray(exporter), this_thread.device)
    if isinstance(a, ndarray):
        return through_numpy(np.asarray, (a, dtype, order), {"copy": copy})
    host = np.asarray(a, dtype, order)
    state.calls.append("upload")
    state.uploads.append(host.nbytes)
    return copy_of(host if host.shape or host != 0 else np.zeros_like(host))  # as CuPy's fill loses -0


def from_dlpack(array, *, device=None, copy=None):
    kind, index = array.__dlpack_device__()
    if device is not None:
        raise NotImplementedError("from_dlpack() does not support device yet.")
    if kind != _CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    capsule = array.__dlpack__(stream=1, max_version=(1, 0), copy=copy)
    host = np.from_dlpack(type("Exporter", (), {"__dlpack__": lambda self, **options: capsule})())
    # CuPy has no read-only arrays, and NumPy 2.0 imports no others.
    interface = host.__array_interface__ | {"data": (host.ctypes.data, False)}
    return ndarray(np.asarray(SimpleNamespace(__array_interface__=interface, owner=host)), index)
