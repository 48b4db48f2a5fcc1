"""The topics that a program waits for only if it needs more than shapes, reductions, creation and selection."""

import dualarray.interop.numpy.functions.applying
import dualarray.interop.numpy.functions.calculus
import dualarray.interop.numpy.functions.einsum
import dualarray.interop.numpy.functions.histograms
import dualarray.interop.numpy.functions.padding
import dualarray.interop.numpy.functions.pointwise
import dualarray.interop.numpy.functions.polynomials
import dualarray.interop.numpy.functions.quantiles
import dualarray.interop.numpy.functions.sets
import dualarray.interop.numpy.functions.tensor_products
import dualarray.interop.numpy.functions.writing  # noqa: F401
