"""Settings: from ``DUALARRAY_<NAME>`` variables, and from `config` within one thread or task."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from dualarray.core.devices import Device, as_device, best_device

#: The fewest elements that the CPU fuses under ``fusion="auto"``. Below this, NumPy has finished an
#: operation in the time it takes to defer it, and its temporaries stay in the cache.
MIN_FUSED_ELEMENTS = 1 << 15

_EAGER_BELOW = {"auto": MIN_FUSED_ELEMENTS, "always": 0, "off": math.inf}
_SWITCHES = {"on": True, "1": True, "true": True, "off": False, "0": False, "false": False}


class Settings(NamedTuple):
    device: Device | str | None
    fusion: str
    threads: int
    max_iterations: int
    tape_bytes: int
    #: The packages that are adopted although they would be left alone, or None to adopt nothing.
    adopt: tuple[str, ...] | None
    debug_nans: bool
    full_tracebacks: bool
    #: Derived from `fusion`: the CPU evaluates operations on fewer elements at once. Under `debug_nans` it is
    #: zero, which closes the short cuts past the check.
    eager_below: float

    def changed(self, origin: str, **given: Any) -> "Settings":
        new = self._replace(**{name: value for name, value in given.items() if value is not None})
        if not isinstance(new.fusion, str) or new.fusion not in _EAGER_BELOW:
            raise ValueError(f"{origin}: fusion must be 'auto', 'always' or 'off', received {new.fusion!r}")
        counts = {}
        for name, bits in (("threads", 31), ("max_iterations", 31), ("tape_bytes", 63)):
            count = getattr(new, name)
            count = (
                int(count) if name == "tape_bytes" and type(count) is float and count.is_integer() else count
            )
            if not str(count).isdecimal() or not 0 < int(count) < 1 << bits:
                raise ValueError(
                    f"{origin}: {name} must be an integer from 1 to 2**{bits} - 1, received {count!r}"
                )
            counts[name] = int(count)
        adopt = _packages(origin, new.adopt)
        switches = {}
        for name in ("debug_nans", "full_tracebacks"):
            switches[name] = _SWITCHES.get(str(getattr(new, name)).lower())
            if switches[name] is None:
                raise ValueError(f"{origin}: {name} must be True or False, received {getattr(new, name)!r}")
        eager_below = 0 if switches["debug_nans"] else _EAGER_BELOW[new.fusion]
        return new._replace(eager_below=eager_below, adopt=adopt, **switches, **counts)  # type: ignore[arg-type]


def _packages(origin: str, adopt: Any) -> tuple[str, ...] | None:
    if isinstance(adopt, str):
        adopt = _SWITCHES.get(adopt.lower(), adopt.split(","))
    if adopt is None or isinstance(adopt, bool):
        return () if adopt else None
    if not isinstance(adopt, (list, set, tuple)) or not all(str(name).isidentifier() for name in adopt):
        raise ValueError(
            f"{origin}: adopt must be True, False or the names of top-level packages, received {adopt!r}"
        )
    return tuple(adopt)


def _from_environment() -> Settings:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = {name: os.environ.get(f"DUALARRAY_{name.upper()}") or None for name in Settings._fields[:-1]}
    return Settings(None, "auto", cores, 100_000, 1 << 28, (), False, False, MIN_FUSED_ELEMENTS).changed(
        "the DUALARRAY_* environment variables", **given
    )


_current = ContextVar("dualarray_settings", default=_from_environment())  # noqa: B039 (it is immutable)

#: The settings in force.
settings = _current.get


def config_arguments() -> dict[str, Any]:
    """The arguments of `config` that bring the settings in force to another thread or process, but the device."""
    chosen = settings()._asdict()
    del chosen["device"], chosen["eager_below"]
    return chosen | {"adopt": False if chosen["adopt"] is None else chosen["adopt"]}


def default_device() -> Device:
    chosen = settings().device
    return best_device() if chosen is None else as_device(chosen)


def device_or_default(device: object) -> Device:
    return default_device() if device is None else as_device(device)


@functools.lru_cache(maxsize=64)
def _on_device(chosen: Settings, device: Device) -> Settings:
    return chosen._replace(device=device)


def enter_device(device: Device) -> Callable[[], None]:
    """Make `device` the default, until the function that this returns is called."""
    return functools.partial(_current.reset, _current.set(_on_device(settings(), device)))


@contextmanager
def config(
    *,
    device: Device | str | None = None,
    fusion: Literal["auto", "always", "off"] | None = None,
    threads: int | None = None,
    max_iterations: int | None = None,
    tape_bytes: int | None = None,
    adopt: bool | str | Sequence[str] | None = None,
    debug_nans: bool | None = None,
    full_tracebacks: bool | None = None,
) -> Iterator[None]:
    """Change settings inside a ``with`` block, for this thread or task alone.

    Args:
        device: where new arrays are made: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        fusion: ``"auto"`` fuses large arrays on the CPU and all on a GPU, ``"always"`` fuses at any size,
            and ``"off"`` runs each operation at once through NumPy or CuPy.
        threads: the most threads that a CPU kernel uses.
        max_iterations: the most turns of one ``while`` loop in an `elementwise` function; 100,000 at first.
        tape_bytes: what a rolled loop may store for its reverse pass, 256 MiB at first. A loop that needs more keeps
            checkpoints, and runs the iterations between them again.
        adopt: whether transforms rebind ``numpy``, ``math`` and ``float`` in the code that they run, installed
            packages included. Names have those packages adopted as well that would be left alone, such as pandas.
        debug_nans: run each operation at once, and raise FloatingPointError, with the user's line, at the first
            that makes a NaN in its value or its derivative.
        full_tracebacks: keep dualarray's own frames in the traceback of an error that leaves a transform.
    """
    device = None if device is None else as_device(device)
    given = {"device": device, "fusion": fusion, "threads": threads, "max_iterations": max_iterations}
    switches = {"adopt": adopt, "debug_nans": debug_nans, "full_tracebacks": full_tracebacks}
    token = _current.set(settings().changed("config", tape_bytes=tape_bytes, **given, **switches))
    try:
        yield
    finally:
        _current.reset(token)
