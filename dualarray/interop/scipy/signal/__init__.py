"""``scipy.signal``."""

from dualarray.interop.scipy.signal import convolutions, filters, peaks

COVERED = {**convolutions.COVERED, **filters.COVERED, **peaks.COVERED}
