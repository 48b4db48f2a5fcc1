"""Samples beyond the ends of an array, as filters imagine them."""

from typing import Any

import numpy as np

#: For each of ``scipy.ndimage``'s modes, that of ``numpy.pad``.
MODES: dict[str, Any] = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}


def extended(x: Any, axis: int, before: int, after: int, mode: str, fill: Any = 0) -> Any:
    """`x` with more samples along `axis`. `mode` is one of ``scipy.ndimage``'s."""
    if mode not in MODES:
        raise ValueError(f"the boundary mode must be one of {', '.join(MODES)}; received {mode!r}")
    axis %= x.ndim
    if MODES[mode] == "constant":
        shapes = [(*x.shape[:axis], count, *x.shape[axis + 1 :]) for count in (before, after)]
        ends = [np.zeros_like(x, shape=shape) + fill for shape in shapes]
    else:
        places = np.pad(np.arange(x.shape[axis]), (before, after), MODES[mode])
        ends = [np.take(x, part, axis) for part in (places[:before], places[len(places) - after :])]
    return np.concatenate([ends[0], x, ends[1]], axis) if before or after else x
