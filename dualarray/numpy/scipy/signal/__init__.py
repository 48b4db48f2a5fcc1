"""``scipy.signal``."""

from dualarray.numpy.scipy.signal import convolutions, filters, peaks

COVERED = {**convolutions.COVERED, **filters.COVERED, **peaks.COVERED}
