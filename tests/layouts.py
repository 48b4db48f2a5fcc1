"""The same elements in awkward memory."""

import numpy as np

LAYOUTS = ("C", "F", "unaligned", "strided", "reversed", "swapped", "read-only")


def laid_out(x, layout):
    if layout == "unaligned":
        out = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    elif layout == "strided":
        out = np.empty((*x.shape, 3), x.dtype)[..., 1]
    elif layout == "reversed":
        out = np.empty(x.shape, x.dtype)[(..., *[slice(None, None, -1)] * x.ndim)]
    elif layout == "swapped":
        out = np.empty(x.shape, x.dtype.newbyteorder())
    else:
        out = np.empty(x.shape, x.dtype, "F" if layout == "F" else "C")
    out[...] = x
    out.flags.writeable = layout != "read-only"
    return out
