"""Finding a function's text, and doing without it."""

import importlib.util
from types import FunctionType

import pytest

import dualarray as xp
from tests.processes import python
from tests.transforms.scalar import test_captures, test_language
from tests.transforms.scalar.agreement import assert_agrees
from tests.transforms.scalar.programs import check, compiled


def without_text(function):
    code = function.__code__.replace(co_filename="<stdin>")
    return FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)


def assorted(x, *rest, scale=2.0):
    import os.path
    from math import cos

    def damped(v, rate=0.5, other=x):
        return v * rate * other

    if x > 9:
        raise ValueError(f"{x:.3f} is too large")
    (a, b), c = (x, +x * 2), [1, 2, 3][1:]
    a, b = b, a
    while True:
        if a > 3 or b < -1:
            break
        a += 1.5
    if os.path is None or int(x) in {0, 2}:
        a = -a
    return damped(cos(a) if 0 < x < 1 else b, rate=3) + max(*c, x) + (lambda v: v * a)(x) + len(rest)


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(test_language, name) for name in ("escape", "series", "short_circuits", "libraries")),
        test_captures.by_material,
        assorted,
        compiled("def f(x):\n    assert x < 9, x\n    return x"),
    ],
)
def test_bytecode_serves_where_there_is_no_text(function):
    bare = without_text(function)
    bare.__kwdefaults__ = function.__kwdefaults__
    assert_agrees(bare)


def test_random_programs_without_text():
    with xp.config(fusion="off"):
        for seed in range(60, 72):
            check(seed, keep_text=False)


def test_a_chain_of_compound_tests_is_read_once():
    cases = "".join(
        f"    elif {k} <= x < {k + 1} and x != 0.5 or x == -{k}: y = x * {k}\n" for k in range(16)
    )
    assert_agrees(
        without_text(compiled(f"def f(x):\n    if x > 99: y = 0\n{cases}    else: y = x\n    return y"))
    )


def test_what_needs_the_text_says_why():
    with pytest.raises(OSError, match=r"source text of .* to read a comprehension.* at <stdin>:\d+.*exec"):
        xp.elementwise(without_text(lambda x: sum(x**k for k in range(3))))
    with pytest.raises(TypeError, match=r"print cannot be called in a kernel, at <stdin>:\d+"):
        xp.elementwise(without_text(lambda x: print(x)))(1.0)


def test_a_program_on_the_command_line():
    program = "import dualarray as xp\nprint(xp.elementwise(lambda x: sum(x for _ in (0, 0)))([-1, 2]))"
    assert python(program) == "[-2  4]"


def test_lambdas_on_one_line_are_told_apart():
    functions = [lambda x: x + 1, lambda x: x + 2, lambda x: x * 2, lambda y: (lambda x: x + 1.5)(y)]
    assert [xp.elementwise(f)(5) for f in functions] == [6, 7, 10, 6.5]
    first, second = lambda x, y: x - y, lambda y, x: x - y
    assert xp.elementwise(lambda v: first(v, 1) * second(v, 1))(5) == -16


@pytest.mark.parametrize(("old", "new"), [("x + 1", "x - 1"), ("        x *= 2", "    x *= 2")])
def test_a_file_that_was_edited_is_not_trusted(tmp_path, old, new):
    file, text = (
        tmp_path / "edited.py",
        "def f(x):\n    if x < 0:\n        x = -x\n        x *= 2\n    return x + 1\n",
    )
    file.write_text(text)
    spec = importlib.util.spec_from_file_location("edited", file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    file.write_text(text.replace(old, new))
    assert_agrees(module.f)


def test_private_attributes():
    class Spring:
        __stiffness = 3.0

        def force(self, x):
            return -self.__stiffness * x

    assert_agrees(Spring().force)
