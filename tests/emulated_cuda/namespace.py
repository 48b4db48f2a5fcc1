"""The emulated ``cupy`` module. It has a name only if the installed CuPy has, and with the same signature."""

import functools
import inspect
import itertools
from types import ModuleType

import numpy as np

from tests.emulated_cuda import arrays, machine
from tests.emulated_cuda.departures import DEPARTURES
from tests.emulated_cuda.signatures import check_call, real_cupy


class Namespace(ModuleType):
    """`own` are written out here; any other name stands for that of the module `host`."""

    def __init__(self, real, host=None, **own):
        super().__init__(real.__name__)
        self.__dict__.update(_real=real, _host=host, _own=own)

    def __getattr__(self, name):
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        found = self.__dict__[name] = self._emulation(name, getattr(self._real, name))
        return found

    def _emulation(self, name, real):
        if name in self._own:
            own = self._own[name]
            return _checked(real, own) if inspect.isfunction(own) else own
        if isinstance(real, real_cupy.ufunc):
            return arrays.ufunc_named(name)
        if self._host is None or isinstance(real, ModuleType):
            raise AttributeError(f"{self.__name__}.{name} is not emulated")
        if not callable(real) or real is getattr(self._host, name):
            return real
        host = DEPARTURES.get(name) or getattr(self._host, name)
        views = name in ("broadcast_to", "reshape", "transpose", "moveaxis", "swapaxes")
        return _checked(real, lambda *args, **kwargs: arrays.through_numpy(host, args, kwargs, views, name))


def _checked(real, function):
    def call(*args, **kwargs):
        check_call(real, args, kwargs)
        return function(*args, **kwargs)

    return call


def _nvrtc():
    """It compiles nothing: a program is its source. `test_compilation` covers the real one."""
    return Namespace(
        real_cupy.cuda.nvrtc,
        NVRTCError=real_cupy.cuda.nvrtc.NVRTCError,
        getVersion=lambda: (0, 0),
        getSupportedArchs=lambda: (80, 90),
        createProgram=lambda source, name, headers, include_names: source,
        compileProgram=lambda source, options: None,
        getCUBIN=lambda source: source.encode(),
        getPTX=lambda source: b"",
        getProgramLog=lambda source: "",
        destroyProgram=lambda source: None,
    )


class _Stream:
    ptr = 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def begin_capture(self):
        machine.this_thread.graph = machine.Graph()

    def end_capture(self):
        graph, machine.this_thread.graph = machine.this_thread.graph, None
        if machine.state.captures_fail:
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")
        return graph

    def synchronize(self):
        """Emulated work is finished when its call returns."""


class _Event(_Stream):
    """Emulated time moves on by a millisecond at each event."""

    _clock = itertools.count()

    def record(self):
        self.moment = next(self._clock)


def _cuda():
    real = real_cupy.cuda
    runtime = Namespace(
        real.runtime,
        getDeviceCount=lambda: machine.DEVICES,
        getDeviceProperties=lambda device: {"name": b"Emulated GPU", "totalGlobalMem": 1 << 33},
        runtimeGetVersion=lambda: 13000,
    )
    return Namespace(
        real,
        runtime=runtime,
        nvrtc=_nvrtc(),
        memory=Namespace(real.memory, OutOfMemoryError=machine.OutOfMemoryError),
        Device=arrays.Device,
        Module=machine.Module,
        Stream=lambda non_blocking=False: _Stream(),
        get_current_stream=lambda: _Stream(),
        Event=_Event,
        get_elapsed_time=lambda start_event, end_event: float(end_event.moment - start_event.moment),
        MemoryPool=machine.MemoryPool,
        using_allocator=machine.using_allocator,
    )


@functools.cache
def emulated_cupy():
    return Namespace(
        real_cupy,
        np,
        __version__=real_cupy.__version__,
        cuda=_cuda(),
        linalg=Namespace(real_cupy.linalg, np.linalg),
        fft=Namespace(real_cupy.fft, np.fft),
        ndarray=arrays.ndarray,
        ufunc=arrays.ufunc,
        fuse=lambda: lambda function: function,
        empty=arrays.allocate,
        asarray=arrays.asarray,
        array=lambda obj, dtype=None, **options: arrays.asarray(obj, dtype, **{"copy": True, **options}),
        asnumpy=lambda array: array.get(),
        from_dlpack=arrays.from_dlpack,
    )
