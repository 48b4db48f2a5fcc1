"""The private names of NumPy's and SciPy's that interoperation needs."""

import sys
from typing import Any

import numpy as np

from dualarray.pyinternals import self_test

#: The default that NumPy's wrappers pass on for an argument that was left out.
NO_VALUE: Any = getattr(np, "_NoValue", object())
#: The ufunc that ``ndarray.clip`` calls. If it has moved, a bound that carries a derivative is refused.
CLIP: Any = getattr(sys.modules.get("numpy._core.umath"), "clip", None)


def is_special_ufunc(ufunc: np.ufunc) -> bool:
    """Whether the ufunc is one of ``scipy.special``'s, which only their private module has all of."""
    name = ufunc.__name__
    return any(
        getattr(sys.modules.get(f"scipy.special{part}"), name, None) is ufunc for part in ("._ufuncs", "")
    )


def spline_kind(interpolant: Any) -> Any:
    """The ``kind`` that an ``interp1d`` was made with. Where that is not kept, AttributeError refuses the call."""
    return interpolant._spline.k if interpolant._kind == "spline" else interpolant._kind


@self_test
def numpy_names_exist() -> bool:
    return np.sum(np.ones(2), initial=NO_VALUE) == 2 and CLIP(3, 0, 2) == 2
