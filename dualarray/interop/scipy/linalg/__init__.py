"""``scipy.linalg``. ``overwrite_*`` and the choice of a LAPACK driver change no result, and are ignored."""

from dualarray.interop.scipy.linalg import decompositions, queries, solving, special_matrices  # noqa: F401
from dualarray.interop.scipy.solvers import riccati  # noqa: F401
