"""Where a signal has its extremes. The places have no derivative, but the signal's values there do."""

from typing import Any

import scipy.signal

from dualarray.api.arguments import as_array
from dualarray.core.errors import DerivativeError, user_line
from dualarray.interop.marshalling import any_active
from dualarray.interop.registry import implements, register
from dualarray.interop.scipy.replacements import without_derivative


class _Properties(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise DerivativeError(
            f"scipy.signal.find_peaks has no derivative in dualarray for the property {key!r}, at {user_line()}. "
            "Index the signal with the peaks and bases, or give the derivative with custom_vjp."
        )


@implements(scipy.signal, "find_peaks")
def _find_peaks(x: Any, *args: Any, **options: Any) -> Any:
    if not any_active([x, *args, *options.values()]):
        return NotImplemented
    peaks, properties = without_derivative(scipy.signal, "find_peaks")(x, *args, **options)
    kept = _Properties({key: each for key, each in properties.items() if each.dtype.kind == "i"})
    if "peak_heights" in properties:
        kept["peak_heights"] = as_array("find_peaks", x)[peaks]
    return peaks, kept


for _name in ("argrelextrema", "argrelmax", "argrelmin"):
    register(scipy.signal, {_name: without_derivative(scipy.signal, _name)})
