"""Transcendental functions as straight-line kernel instructions, so that they vectorise.

Every function is within 4 ULP, whether ``muladd`` rounds once or twice. They are expanded through one
`Builder`, which merges equal instructions: sin and cos of one argument share a range reduction, and tanh
shares its exponential and its division with its slope. The polynomials are fits by ``mpmath.chebyfit`` of
the function that is named beside each, highest power first.
"""

from collections.abc import Callable

from dualarray.backends.cpu.vecmath import circular, exponentials, logarithms, powers
from dualarray.ir.builder import Builder, Term
from dualarray.ir.kernel import Kernel

EXPANSIONS: dict[str, Callable[..., Term]] = {
    name: getattr(module, name)
    for module, names in (
        (exponentials, ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "sech2", "erf")),
        (logarithms, ("log", "log2", "log10", "log1p", "asinh", "acosh", "atanh")),
        (circular, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")),
        (powers, ("pow", "cbrt", "hypot")),
    )
    for name in names
}


def expand(kernel: Kernel) -> Kernel:
    """The same kernel with the functions of this module written out."""
    builder = Builder()
    terms: list[Term] = []
    for op, dtype, args, attr in kernel.body:
        operands = [terms[arg] for arg in args]
        expansion = EXPANSIONS.get(op)
        terms.append(expansion(*operands) if expansion else builder.emit(op, dtype, *operands, attr=attr))
    outputs = tuple(output._replace(value=terms[output.value].position) for output in kernel.outputs)
    return kernel._replace(body=tuple(builder.body), outputs=outputs)
