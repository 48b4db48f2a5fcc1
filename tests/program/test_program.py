import numpy as np

import dualarray as xp
from dualarray.array.dualarray import wrap
from dualarray.ir.dtypes import FLOAT64
from dualarray.ops.ufuncs import exp, multiply, sin
from dualarray.program.equations import Equation, Marker, Type
from dualarray.program.interpreter import interpret
from dualarray.program.printer import format_program
from dualarray.program.recorder import Recorder

VECTOR = Type((3,), FLOAT64)


def sine_squared(merge):
    recorder = Recorder(merge)
    x = recorder.input(VECTOR)
    a, b, _ = (recorder.add(Equation(op, None, (x,), *VECTOR)) for op in (sin, sin, exp))
    return recorder.finish([recorder.add(Equation(multiply, None, (a, b), *VECTOR))])


def test_equal_programs_are_one_key():
    assert len({sine_squared(True), sine_squared(True), sine_squared(False)}) == 2


def test_a_program_runs_under_any_transform():
    f = lambda x: xp.sum(wrap(interpret(sine_squared(False), [x._read()])[0]))
    x = np.arange(3.0)
    np.testing.assert_allclose(xp.hessian(f)(x), np.diag(2 * np.cos(2 * x)))


def test_printing_shows_several_results_and_nested_programs():
    recorder = Recorder(False)
    results = recorder.add_many(
        Marker("twice"), (sine_squared(True),), [recorder.input(VECTOR)], [VECTOR] * 2
    )
    assert format_program(recorder.finish(results)).splitlines() == [
        "inputs v0: float64[3]",
        "v2: float64[3], v3: float64[3] = twice(v0)",
        "    inputs v0: float64[3]",
        "    v1: float64[3] = sin(v0)",
        "    v3: float64[3] = multiply(v1, v1)",
        "    outputs v3",
        "outputs v2, v3",
    ]
