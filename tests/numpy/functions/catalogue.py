"""Finds out what each of NumPy's names does with derivatives, and writes the table in docs/numpy.md.

Run it as ``python -m tests.numpy.functions.catalogue``. Names that this NumPy lacks stay as they are.
"""

import itertools
import re

import numpy as np
import numpy.polynomial

import dualarray as xp
import dualarray.numpy
from tests.numpy.functions.cases import CASES, FLOATS, lookup
from tests.numpy.functions.running import inputs, leaves, ours, run
from tests.processes import ROOT

PAGE = ROOT / "docs" / "numpy.md"
HEADER = "| Names | Status | |\n|---|---|---|\n"
DIFFERENTIABLE, CONSTANT, UNSUPPORTED = STATUSES = "differentiable", "without derivative", "unsupported"

#: How to call the names that NumPy does not dispatch, and that therefore have no case.
PROBES = {
    "arange": "(s, 4)",
    "asarray_chkfinite": "(v)",
    "asmatrix": "(A)",
    "bmat": "([[A, B]])",
    "c_": "[v, w]",
    "concat": "([v, w])",
    "fft.fftfreq": "(4, s)",
    "fft.rfftfreq": "(4, s)",
    "from_dlpack": "(v)",
    "fromfunction": "(lambda k: k * s, (3,))",
    "frompyfunc": "(lambda x: x * x, 1, 1)(v)",
    "kaiser": "(4, s)",
    "lib.stride_tricks.as_strided": "(v, (2, 2), (8, 8))",
    "mgrid": "[0:s:3j]",
    "ogrid": "[0:s:3j]",
    "permute_dims": "(A)",
    "poly1d": "(u)(v)",
    "r_": "[s, v]",
    "require": "(v, float, 'C')",
    "row_stack": "([v, w])",
    "vectorize": "(lambda x: x * x)(v)",
}

#: These take no floating-point arrays, and make an array, or say something about one.
WITHOUT_FLOATS = """
bartlett blackman broadcast_shapes diag_indices empty eye frombuffer fromfile fromregex fromstring genfromtxt hamming
hanning identity indices isfortran isscalar iterable load loadtxt mask_indices ones tri tril_indices triu_indices zeros
"""
NOT_NUMERIC = """
busday_count busday_offset datetime_as_string datetime_data is_busday isnat save savetxt savez savez_compressed
"""
#: Settings, help, and functions of dtypes and of Python's numbers. The table leaves them out.
NOT_FOR_ARRAYS = """
base_repr binary_repr format_float_positional format_float_scientific get_include get_printoptions getbufsize geterr
geterrcall info isdtype issubdtype mintypecode nested_iters printoptions promote_types set_printoptions setbufsize
seterr seterrcall show_config show_runtime test typename
"""

FAMILIES = {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "hermite": "herm",
    "hermite_e": "herme",
    "laguerre": "lag",
}
#: By what follows the family's prefix.
SERIES_PROBES = {
    "add sub mul div val valfromroots": "(v, u)",
    "der int mulx roots fromroots companion trim 2poly poly2": "(u)",
    "weight": "(u / 3)",
    "val2d grid2d": "(v, w, A)",
    "val3d grid3d": "(v, w, t, T)",
    "valnd": "((v, w), A)",
    "vander pow": "(v, 2)",
    "vander2d": "(v, w, (1, 2))",
    "vander3d": "(v, w, t, (1, 1, 1))",
    "fit": "(t, v, 2)",
    "line": "(s, s)",
    "interpolate": "(lambda x: s * x, 2)",
    "gauss pts1 pts2": "(3)",
}


def _outcome(call):
    arrays = {
        name: xp.dual(ours(x), np.cos(1 + 5 * x)[None]) if name in FLOATS else ours(x)
        for name, x in inputs(call).items()
    }
    try:
        result, arguments = run(call, arrays, dualarray.numpy)
    except xp.DerivativeError:
        return UNSUPPORTED
    partials = [getattr(x, "partials", None) for x in leaves(arguments[:1] if result is None else result)]
    return DIFFERENTIABLE if any(x is not None and x.any() for x in partials) else CONSTANT


def _of_ufunc(name, ufunc):
    if not any(loop.startswith("d") for loop in ufunc.types):
        return CONSTANT
    operands = {"ldexp": "B, J", "heaviside": "0, s", "matvec": "S, u", "vecmat": "u, S"}
    default = "S, S" if ufunc.signature else ", ".join(["B", "A"][: ufunc.nin])
    return _outcome(f"np.{name}({operands.get(name, default)})")


def _of_function(name):
    calls = [f"np.{name}{PROBES[name]}"] if name in PROBES else [call for own, call in CASES if own == name]
    if name in WITHOUT_FLOATS.split():
        return CONSTANT
    assert calls, f"numpy.{name} has no case in cases.py, and is in no list of catalogue.py"
    return min(map(_outcome, calls), key=(UNSUPPORTED, DIFFERENTIABLE, CONSTANT).index)


def _series():
    """A name stands for its like in all the families, and is unsupported if one of them is."""
    probes = {ending: arguments for endings, arguments in SERIES_PROBES.items() for ending in endings.split()}
    outcomes = {}
    for family, prefix in FAMILIES.items():
        module = getattr(np.polynomial, family)
        for name in module.__all__:
            call = f"np.polynomial.{family}.{name}"
            if isinstance(getattr(module, name), type):
                yield ("polynomial", name), _outcome(f"{call}(u)(v)")
            elif callable(getattr(module, name)):
                pattern = name.replace(prefix, "*", 1)
                outcomes.setdefault(pattern, []).append(_outcome(call + probes[pattern.strip("*")]))
    for pattern, found in outcomes.items():
        yield ("polynomial", pattern), min(found, key=(UNSUPPORTED, DIFFERENTIABLE, CONSTANT).index)


def statuses():
    """By (group, name), for the NumPy that is installed."""
    names = {*PROBES, "lib.stride_tricks.sliding_window_view"}
    for prefix, module in (("", np), ("linalg.", np.linalg), ("fft.", np.fft), ("emath.", np.emath)):
        found = {prefix + name: getattr(module, name) for name in module.__all__ if name[0] != "_"}
        names |= {name for name, f in found.items() if callable(f) and not isinstance(f, type)}
    table = dict(_series())
    for name in filter(lambda name: lookup(name) is not None, names - set(NOT_FOR_ARRAYS.split())):
        is_ufunc = isinstance(lookup(name), np.ufunc)
        group, _, short = name.rpartition(".")
        if name in NOT_NUMERIC.split():
            status = UNSUPPORTED
        else:
            status = _of_ufunc(name, lookup(name)) if is_ufunc else _of_function(name)
        table[group or ("ufuncs" if is_ufunc else "functions"), short] = status
    return table


def documented():
    rows = re.findall(r"(?m)^\| (\S+) \| ([a-z ]+) \| (.*) \|$", PAGE.read_text().partition(HEADER)[2])
    return {(group, name): status for group, status, names in rows for name in re.findall("`(.*?)`", names)}


def main():
    table = documented() | statuses()
    entries = sorted((group, STATUSES.index(status), name) for (group, name), status in table.items())
    rows = [
        f"| {group} | {STATUSES[status]} | {' '.join(f'`{name}`' for *_, name in row)} |\n"
        for (group, status), row in itertools.groupby(entries, key=lambda entry: entry[:2])
    ]
    PAGE.write_text(PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(rows))


if __name__ == "__main__":
    main()
