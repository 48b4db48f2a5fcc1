"""Makes the program for one kind of call, and tells whether it serves another."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dualarray.array.operands import device_among, to_value
from dualarray.core.devices import CPU
from dualarray.core.settings import config, default_device
from dualarray.core.values import Value
from dualarray.frontend.expressions import Scope, UnsupportedCode
from dualarray.frontend.flow import Conflict, Flow, describe
from dualarray.frontend.reads import Captures, Fetch, Outside, is_array, signature
from dualarray.frontend.scalars import is_scalar, type_of
from dualarray.frontend.source import Source, local_names
from dualarray.frontend.statements import Call
from dualarray.ir.dtypes import real_dtype
from dualarray.ops.broadcast import astype
from dualarray.ops.scalar.symbols import ScalarProgram
from dualarray.ops.ufuncs import imag
from dualarray.transforms import trees


class Trace(NamedTuple):
    program: ScalarProgram
    structure: trees.Structure
    operands: Sequence[Fetch]
    checks: Sequence[tuple[Fetch, Any]]

    def serves(self, arguments: Mapping[str, Any]) -> bool:
        try:
            return all(signature(fetch(arguments)) == expected for fetch, expected in self.checks)
        except (AttributeError, LookupError, TypeError, ValueError):  # what it read is no longer there
            return False

    def inputs(self, arguments: Mapping[str, Any]) -> list[Value]:
        operands = [fetch(arguments) for fetch in self.operands]
        device = device_among(operands) or default_device()
        inputs = []
        for operand in operands or [False]:
            value = to_value("elementwise", operand, device)
            inputs += (
                [astype(value, real_dtype(value.dtype)), imag(value)] if value.dtype.kind == "c" else [value]
            )
        return inputs


def forwarding(callee: Any) -> Any:
    """A Python function, to be read like the user's, that calls any other callable."""
    return lambda *args, **kwargs: callee(*args, **kwargs)


def _argument(captures: Captures, obj: Any) -> Any:
    """Arrays that are passed in always broadcast, whether or not the function uses them."""
    if type(obj) is tuple:
        return tuple(_argument(captures, item) for item in obj)
    return captures.symbol(obj) if isinstance(obj, Outside) and is_array(obj.obj) else obj


def trace(function: Any, source: Source, arguments: Mapping[str, Any]) -> Trace:
    flow = Flow()
    captures = Captures(flow.recorder, arguments)
    call = Call(flow, captures, Scope(function, source, local_names(source.definition)))
    with config(device=CPU, fusion="off"), np.errstate(all="ignore"):
        passed = {
            name: _argument(captures, captures.read(("argument", name), operator.itemgetter(name)))
            for name in arguments
        }
        result = call.as_operand(call.run(passed))
        leaves, structure = trees.flatten(result)
        if not leaves or not all(map(is_scalar, leaves)):
            conflict = any(isinstance(each, Conflict) for each in (result if type(result) is tuple else ()))
            returned = "different things on different paths" if conflict else describe(result)
            raise UnsupportedCode(
                f"elementwise: the function must return a number or a tuple of numbers, but returns {returned}, "
                + source.where(source.definition)
            )
        program = flow.recorder.finish([type_of(leaf).value_of(leaf) for leaf in leaves], flow.status())
    failures = {code: failure for failure, code in flow.codes.items()}
    return Trace(ScalarProgram(program, failures), structure, captures.operands, captures.checks)
