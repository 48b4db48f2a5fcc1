"""Recursive filters, and what is built on them. A filter is a convolution and then a triangular solve."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.signal

from dualarray import fft
from dualarray.api.manipulation import moveaxis
from dualarray.array.dualarray import wrap
from dualarray.interop import sliding
from dualarray.interop.marshalling import inexact, is_unbatched
from dualarray.interop.registry import implements
from dualarray.interop.scipy import systems
from dualarray.interop.scipy.extension import extended
from dualarray.ops.joining import padded


def _lengthened(x: Any, length: int) -> Any:
    return wrap(padded(x._read(), -1, 0, length - x.shape[-1]))


def _convolved(x: Any, taps: Any) -> Any:
    return x * taps if len(taps) == 1 else wrap(sliding.convolve(x._read(), taps._read()))


def _coefficients(name: str, b: Any, a: Any) -> tuple[Any, Any]:
    """As vectors, with the first of `a` made one."""
    b, a = (x if x.ndim else x[None] for x in (b, a))
    if b.ndim != 1 or a.ndim != 1 or not b.size or not a.size:
        raise ValueError(f"{name}: the coefficients must be vectors, received shapes {b.shape} and {a.shape}")
    return b / a[0], a / a[0]


def _filtered(b: Any, a: Any, x: Any, state: Any = None) -> Any:
    """Along the last axis. With a `state`, it also gives the last state: what is still due after the end."""
    count, order = x.shape[-1], max(len(a), len(b)) - 1
    due = _convolved(x, b) if count else x
    if state is not None:
        due = _lengthened(due, count + order) + _lengthened(state, count + order)
    y = due[..., :count]
    if len(a) > 1 and count:
        y = wrap(systems.solve(systems.Recursive(), a[None]._read(), y[..., None]._read()))[..., 0]
    if state is None:
        return y
    recent = y[..., max(count - order, 0) :]
    if not recent.size:
        return y, due[..., count:]
    return y, due[..., count:] - _lengthened(_convolved(recent, a)[..., recent.shape[-1] :], order)


@implements(scipy.signal, "lfilter")
def _lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x, *states = inexact("lfilter", b, a, x, *([] if zi is None else [zi]))
    (b, a), x = _coefficients("lfilter", b, a), np.moveaxis(x, axis, -1)
    if zi is None:
        return np.moveaxis(_filtered(b, a, x), -1, axis)
    order = max(len(a), len(b)) - 1
    if states[0].ndim != x.ndim or states[0].shape[axis] != order:
        raise ValueError(
            f"lfilter: zi must have x's axes, with {order} along the filtered one; received {states[0].shape}"
        )
    return tuple(np.moveaxis(each, -1, axis) for each in _filtered(b, a, x, np.moveaxis(states[0], axis, -1)))


def _steady_state(b: Any, a: Any) -> Any:
    """That of a filter whose input has always been one."""
    length = max(len(a), len(b))
    due = _lengthened(b, length) - _lengthened(a, length) * (b.sum() / a.sum())
    return np.cumsum(due[:0:-1])[::-1]


@implements(scipy.signal, "lfilter_zi")
def _lfilter_zi(b: Any, a: Any) -> Any:
    return _steady_state(*_coefficients("lfilter_zi", *inexact("lfilter_zi", b, a)))


@implements(scipy.signal, "lfiltic")
def _lfiltic(b: Any, a: Any, y: Any, x: Any = None) -> Any:
    """What the past samples, the latest first, have left due."""
    b, a, y, x = inexact("lfiltic", b, a, y, [0.0] if x is None else x)
    b, a = _coefficients("lfiltic", b, a)
    order = max(len(a), len(b)) - 1
    x, y = (_lengthened(past[:order], order)[::-1] for past in (x, y))
    return _lengthened(_convolved(x, b)[order:], order) - _lengthened(_convolved(y, a)[order:], order)


def _there_and_back(name: str, run: Callable[[Any], Any], x: Any, axis: int, padtype: Any, edge: int) -> Any:
    """`run` filters along the last axis, from the steady state of the first sample."""
    x, edge = np.moveaxis(x, axis, -1), 0 if padtype is None else edge
    if padtype not in ("odd", "even", "constant", None):
        raise ValueError(f"{name}: padtype must be 'odd', 'even', 'constant' or None, received {padtype!r}")
    if x.shape[-1] <= edge:
        raise ValueError(
            f"{name}: the signal must be longer than padlen, which is {edge}; received {x.shape[-1]}"
        )
    level, mirrored = (extended(x, -1, edge, edge, mode) for mode in ("nearest", "mirror"))
    longer = 2 * level - mirrored if padtype == "odd" else mirrored if padtype == "even" else level
    y = run(run(longer)[..., ::-1])[..., ::-1]
    return np.moveaxis(y[..., edge : edge + x.shape[-1]], -1, axis)


@implements(scipy.signal, "filtfilt")
def _filtfilt(
    b: Any, a: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None, method: str = "pad"
) -> Any:
    if method != "pad":
        return NotImplemented
    b, a, x = inexact("filtfilt", b, a, x)
    b, a = _coefficients("filtfilt", b, a)
    state, edge = _steady_state(b, a), 3 * max(len(a), len(b)) if padlen is None else padlen
    return _there_and_back(
        "filtfilt", lambda x: _filtered(b, a, x, state * x[..., :1])[0], x, axis, padtype, edge
    )


def _sections(name: str, sos: Any) -> list[tuple[Any, Any]]:
    sos = sos[None] if sos.ndim == 1 else sos
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ValueError(f"{name}: sos must have shape (sections, 6), received {sos.shape}")
    if is_unbatched(sos) and not (sos[:, 3] == 1).all():
        raise ValueError(f"{name}: sos[:, 3] must be all ones; divide each section by it")
    return [(section[:3], section[3:]) for section in sos]


@implements(scipy.signal, "sosfilt")
def _sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, x, *states = inexact("sosfilt", sos, x, *([] if zi is None else [zi]))
    sections, finals = _sections("sosfilt", sos), []
    if zi is None:
        for b, a in sections:
            x = _lfilter(b, a, x, axis)
        return x
    for (b, a), state in zip(sections, states[0], strict=True):
        x, final = _lfilter(b, a, x, axis, state)
        finals.append(final)
    return x, np.stack(finals)


@implements(scipy.signal, "sosfiltfilt")
def _sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sos, x = inexact("sosfiltfilt", sos, x)
    sections = _sections("sosfiltfilt", sos)

    def run(x: Any) -> Any:
        level = x[..., :1]
        for b, a in sections:
            x, level = _filtered(b, a, x, _steady_state(b, a) * level)[0], level * (b.sum() / a.sum())
        return x

    if padlen is None:
        padlen = 3 * (2 * len(sections) + 1 - int((sos.reshape(-1, 6)[:, 2::3] == 0).sum(axis=0).min()))
    return _there_and_back("sosfiltfilt", run, x, axis, padtype, padlen)


@implements(scipy.signal, "freqz")
def _freqz(b: Any, a: Any = 1, worN: Any = 512, whole: bool = False, *, fs: Any = 2 * np.pi) -> Any:
    b, a = _coefficients("freqz", *inexact("freqz", b, a))
    if isinstance(worN, (int, np.integer)):
        w = np.arange(worN) * (fs / worN / (1 if whole else 2))
    else:
        w = inexact("freqz", worN)[0].reshape(np.shape(worN) or (1,))
    numerator, denominator = (np.exp(-2j * np.pi / fs * w[..., None] * np.arange(len(c))) @ c for c in (b, a))
    return w, numerator / denominator


@implements(scipy.signal, "hilbert")
def _hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:
    x = np.moveaxis(inexact("hilbert", x)[0], axis, -1)
    n = x.shape[-1] if N is None else N
    half = fft.rfft(x, n=n)
    weights = np.where(2 * np.arange(half.shape[-1]) % n == 0, 1, 2).astype(x.dtype)
    return moveaxis(fft.ifft(half * weights, n=n), -1, axis)


@implements(scipy.signal, "detrend")
def _detrend(data: Any, axis: int = -1, type: str = "linear") -> Any:
    x = np.moveaxis(inexact("detrend", data)[0], axis, -1)
    x = x - x.mean(axis=-1, keepdims=True)
    if type not in ("linear", "l", "constant", "c"):
        raise ValueError(f"detrend: type must be 'linear' or 'constant', received {type!r}")
    if type.startswith("l") and x.shape[-1] > 1:
        ramp = (np.arange(x.shape[-1]) - (x.shape[-1] - 1) / 2).astype(x.dtype)
        x = x - (x * ramp).sum(axis=-1, keepdims=True) * (ramp / (ramp @ ramp))
    return np.moveaxis(x, -1, axis)


@implements(scipy.signal, "savgol_filter")
def _savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    x, half = np.moveaxis(inexact("savgol_filter", x)[0], axis, -1), window_length // 2
    if mode == "interp" and window_length > x.shape[-1]:
        return NotImplemented
    taps = scipy.signal.savgol_coeffs(window_length, polyorder, deriv)[::-1].astype(x.dtype)
    longer = extended(x, -1, (window_length - 1) // 2, half, "constant" if mode == "interp" else mode, cval)
    signal, kernel = inexact("savgol_filter", longer, taps)
    y: Any = wrap(sliding.slide(signal._read(), kernel._read(), 1))
    if mode == "interp" and half:  # the ends are linear in the first and the last window, as SciPy will say
        fit = scipy.signal.savgol_filter(
            np.eye(window_length, dtype=x.dtype), window_length, polyorder, deriv
        )
        ends = x[..., :window_length] @ fit[:, :half], x[..., -window_length:] @ fit[:, -half:]
        y = np.concatenate([ends[0], y[..., half:-half], ends[1]], axis=-1)
    return np.moveaxis(y / delta**deriv, -1, axis)
