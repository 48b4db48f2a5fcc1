"""The assertions of ``numpy.testing``, which look at values and give nothing that a derivative could be lost in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dualarray.interop.numpy.fallback import through_numpy
from dualarray.interop.registry import named_after, replace


def _on_values(original: Any) -> Callable[..., Any]:
    name = f"numpy.testing.{original.__name__}"
    return named_after(original, lambda *args, **kwargs: through_numpy(name, original, args, kwargs, True))


for _name in np.testing.__all__:
    if _name.startswith("assert_") and _name.endswith(("close", "equal", "less", "ulp")):
        replace(getattr(np.testing, _name), _on_values(getattr(np.testing, _name)))
