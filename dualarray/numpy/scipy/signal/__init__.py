"""``scipy.signal``."""

from dualarray.numpy.scipy.signal import convolutions, filters

COVERED = {**convolutions.COVERED, **filters.COVERED}
