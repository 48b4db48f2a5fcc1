"""What the installed CuPy accepts, which bounds what the emulated one does."""

import functools
import inspect
import re

import cupy as real_cupy

__all__ = ["check_call", "real_cupy", "signature_of"]


def _from_docstring(function):
    """Compiled functions and ufuncs state their signatures in the first line, with Cython's types."""
    heading = re.match(r"[\w.]+\((.*)\)( -> .*)?$", (function.__doc__ or "").lstrip().partition("\n")[0])
    if heading is None:
        return None
    listed = heading[1].replace("\\*", "*")
    while (flat := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "0", listed)) != listed:
        listed = flat
    parameters = []
    for each in filter(None, listed.split(",")):
        declared, has_default, _ = each.partition("=")
        parameters.append(declared.partition(":")[0].split()[-1] + "=None" * bool(has_default))
    return inspect.signature(eval(f"lambda {', '.join(parameters)}: None"))


@functools.cache
def signature_of(function):
    """None if CuPy does not say. That of a method includes ``self``."""
    if isinstance(function, real_cupy.ufunc):
        operands = ", ".join(f"x{n}" for n in range(function.nin))
        outputs = "".join(f"out{n}=None, " for n in range(function.nout))
        return inspect.signature(
            eval(f"lambda {operands}, {outputs}/, *, out=None, casting=None, dtype=None: 0")
        )
    if inspect.isfunction(function) or inspect.ismethod(function):
        return inspect.signature(function)
    try:
        return _from_docstring(function) or inspect.signature(function)
    except (ValueError, SyntaxError):
        return None


def check_call(function, args, kwargs):
    """Raise TypeError if CuPy's `function` does not take these arguments."""
    if signature := signature_of(function):
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"CuPy's {function!r} takes {signature}: {error}") from None
