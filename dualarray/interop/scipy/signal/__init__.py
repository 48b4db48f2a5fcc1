"""``scipy.signal``."""

from dualarray.interop.scipy.signal import convolutions, filters, peaks  # noqa: F401
