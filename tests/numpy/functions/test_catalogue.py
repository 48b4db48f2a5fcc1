from numpy.testing.overrides import get_overridable_numpy_array_functions

from dualarray.interop.numpy.functions.dispatch import _CONSTANT, find_implementation
from tests.numpy.functions import catalogue


def test_the_table_in_the_docs_is_true():
    """If this fails, run ``python -m tests.numpy.functions.catalogue``."""
    documented, found = catalogue.documented(), catalogue.statuses()
    assert {name: documented.get(name) for name in found} == found


def test_every_numeric_function_that_numpy_dispatches_takes_derivatives():
    modules = ("numpy", "numpy.fft", "numpy.linalg", "numpy.lib.scimath", "numpy.lib.stride_tricks")
    functions = [f for f in get_overridable_numpy_array_functions() if f.__module__ in modules]
    implemented = {f.__name__ for f in functions if find_implementation(f) or f in _CONSTANT}
    creating = {*catalogue.WITHOUT_FLOATS.split(), "arange", "fromfunction", "full", "require"}
    assert {f.__name__ for f in functions} - implemented - creating <= set(catalogue.NOT_NUMERIC.split())
