"""Every way for a function to come by NumPy."""

import builtins
import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.numpy.adoption.checks import POINT, assert_right, importable, notebook, snapshot

#: Each defines `f`. `HELPER` is code that needs adoption, in a module of its own.
PROGRAMS = {
    "helper": "def f(x): return helper(x)",
    "module": "def f(x): return other.helper(x)",
    "module as a default": "def f(x, m=other): return m.helper(x)",
    "by name": "def f(x): return getattr(other, 'hel' + 'per')(x)",
    "globals": "def f(x): return globals()['hel' + 'per'](x)",
    "eval": "def f(x): return eval('math.exp(x[0]) + np.array([x[1]])[0]')",
    "star": "from numpy import *\ndef f(x):\n a = zeros(2); a[0] = x[1]\n return sum(array([x[0], a[0]]) ** 2) * pi",
    "from math": "from math import exp as e, hypot\ndef f(x): return e(x[0]) * hypot(*x)",
    "submodule": "from numpy.linalg import norm\nimport numpy.linalg as la\n"
    "def f(x): return norm([x[0], x[1]]) * la.det([[x[0], 1], [x[2], x[1]]])",
    "import inside": "def f(x):\n import numpy, math as m\n from numpy import array\n import numpy.linalg as la\n"
    " return la.norm(array([m.exp(x[0]), numpy.array([x[1]])[0]]))",
    "closure": "def make():\n import math\n from numpy import array\n g = helper\n"
    " return lambda x: math.sin(g(array([x[0], x[1]])))\nf = make()",
    "defaults": "def f(x, e=math.exp, *, g=helper, kind=float): return e(kind(g(x)))",
    "partial": "f = functools.partial(lambda g, x, e: e(g(x)), helper, e=math.exp)",
    "partial of numpy": "blank = functools.partial(np.zeros, 2)\ndef f(x):\n a = blank(); a += x[1:]\n return a.prod()",
    "dict": "T = {'a': math.exp, 'b': {'c': helper}}\ndef f(x): return T['a'](T['b']['c'](x))",
    "lists and tuples": "T = [math.exp, ('sin', math.sin), [helper]]\ndef f(x): return T[0](T[1][1](T[2][0](x)))",
    "namespace": "T = types.SimpleNamespace(e=math.exp, g=helper)\ndef f(x): return T.e(T.g(x))",
    "function attribute": "def f(x): return f.g(x)\nf.g = helper",
    "decorated": "def log(g):\n def inner(x): return g(x)\n return inner\nf = log(helper)",
    "context manager": "@contextlib.contextmanager\ndef c(x): yield helper(x)\ndef f(x):\n with c(x) as y: return y",
    "dispatch": "g = functools.singledispatch(helper)\ndef f(x): return g(x)",
    "generator": "def terms(x):\n for each in x: yield math.exp(each)\ndef f(x): return sum(terms(x))",
    "method": "f = other.Model().loss",
    "instance": "f = other.Model()",
    "subclass": "class Sub(other.Model):\n def loss(self, x): return float(super().loss(x))\nf = lambda x: Sub()(x)",
    "instances in a list": "MODELS = [other.Model() for _ in range(2000)]\ndef f(x): return MODELS[-1](x)",
    "slots": "class S:\n __slots__ = ('g', 'e', 'unset')\ns = S(); s.g, s.e = helper, math.exp\n"
    "def f(x): return s.e(s.g(x))",
    "descriptors": "class A:\n e = math.exp\n @staticmethod\n def s(x): return float(x)\n @classmethod\n"
    " def c(cls, x): return cls.e(x)\n @property\n def p(self): return np.zeros(2)\n"
    " @functools.cached_property\n def q(self): return complex(self.x, 1)\n"
    "def f(x):\n a = A(); p = a.p; p[0] = a.x = x[2]\n return A.s(x[0]) * A.c(x[1]) * p.sum() * abs(a.q)",
    "default factory": "@dataclasses.dataclass\nclass S:\n"
    " u: object = dataclasses.field(default_factory=lambda: np.zeros(3))\n"
    "def f(x):\n s = S(); s.u += x\n return s.u.prod()",
    "attributes as items": "class C(dict):\n __getattr__ = dict.__getitem__\nc = C(e=math.exp)\n"
    "f = lambda x: c.e(x[0])",
    "cached": "@functools.cache\ndef grid(n): return np.linspace(0, 1, n)\n"
    "def f(x):\n u = grid(3).copy(); u[0] = x[0]\n assert grid.cache_info().currsize\n return u @ x",
    "cycle": "L = [helper]; L.append(L); D = {'d': L}; L.append(D)\ndef f(x): return D['d'][1][0](x)",
}

HELPER = """
    import math
    from numpy import zeros

    def helper(x):
        a = zeros(2)
        a[0], a[1] = math.sin(x[0]), float(x[1])
        return a.prod()

    class Model:
        def __init__(self):
            self.act = math.tanh

        def loss(self, x):
            return self.act(helper(x))

        def __call__(self, x):
            return self.loss(x)
"""


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_differentiated_and_left_as_it_was(name):
    other = notebook(HELPER, "other")
    main = notebook("import contextlib, dataclasses, functools, math, types, numpy as np")
    main.other, main.helper = other, other.helper
    exec(PROGRAMS[name], vars(main))
    before = snapshot(main, other, other.Model, builtins)
    if name == "instances in a list":  # only the first of so many are looked into
        for model in main.MODELS:
            model.act = np.tanh
    assert_right(main.f)
    assert snapshot(main, other, other.Model, builtins) == before
    assert type(main.f(np.array(POINT))) in (float, np.float64)


def test_a_module_that_is_first_imported_inside_the_call(monkeypatch, tmp_path):
    source = "import math, numpy as np\nGRID = np.ones(3)\n"
    source += "def g(x):\n u = 2 * GRID; u[0] = math.exp(x[0])\n return u @ x"
    importable(monkeypatch, tmp_path, late=source)
    assert_right(notebook("def f(x):\n from late import g\n return g(x)").f)
    assert type(importlib.import_module("late").GRID) is np.ndarray


def test_what_the_arguments_lead_to():
    other = notebook(HELPER + "\n    import dataclasses, math\n", "other")
    main = notebook(
        """
        import dataclasses, math

        @dataclasses.dataclass
        class Spring:
            k: float

            def energy(self):
                return math.exp(self.k)
        """,
        __name__,
    )
    f = lambda x, model, more, act: act(model(x) + more["g"](x))
    assert_right(lambda x: f(x, other.Model(), {"g": other.helper}, other.math.exp))
    expected = xp.grad(lambda x: f(x, other.Model(), {"g": other.helper}, other.math.exp))(np.array(POINT))
    assert_allclose(
        xp.grad(f)(np.array(POINT), other.Model(), {"g": other.helper}, act=other.math.exp), expected
    )
    assert_allclose(xp.grad(lambda spring: spring.energy())(main.Spring(1.0)).k, np.e)
    assert_allclose(xp.grad(other.math.sin)(1.0), np.cos(1.0))


def test_names_that_change_between_calls_are_followed():
    main = notebook("import math\ng = abs\nTABLE = {}\ndef f(x): return TABLE.get('h', abs)(g(x))")
    slope = xp.grad(main.f)
    assert slope(2.0) == 1
    main.g = notebook("from math import exp\ndef g(x): return exp(x)").g
    assert_allclose(slope(2.0), np.exp(2))
    main.TABLE["h"] = main.math.log
    assert_allclose(slope(2.0), 1)
    main.f.__code__ = (lambda x: float(x) ** 2).__code__
    assert slope(2.0) == 4


def test_it_can_be_turned_off():
    helper = notebook(HELPER).helper
    with xp.config(adopt=False):
        with pytest.raises(xp.DerivativeError, match="would drop the derivative"):
            xp.grad(helper)(np.array(POINT))
        with xp.config(adopt=True):
            assert_right(helper)
    with pytest.raises(ValueError, match="adopt must be True, False or the names"), xp.config(adopt=3):
        pass


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: xp.vjp(f, x)[1](1.0)[0],
        lambda f, x: [xp.jvp(f, (x,), (e,))[1] for e in np.eye(3)],
        lambda f, x: xp.jacrev(f)(x),
        lambda f, x: xp.vmap(xp.grad(f))(x[None])[0],
        lambda f, x: xp.grad(lambda x: xp.vmap(f)(x[None])[0])(x),
        lambda f, x: xp.grad(xp.checkpoint(f))(x),
        lambda f, x: xp.grad(lambda x: xp.scan(lambda c, row: (c + f(row), None), 0.0, x[None])[0])(x),
        lambda f, x: xp.sparse_jacobian(f)(x).toarray()[0],
    ],
)
def test_every_transform_adopts(transform):
    x = np.array(POINT)
    assert_allclose(transform(notebook(HELPER).helper, x), [np.cos(x[0]) * x[1], np.sin(x[0]), 0])


def test_second_derivatives():
    x = np.array(POINT)
    expected = [[-np.sin(x[0]) * x[1], np.cos(x[0])], [np.cos(x[0]), 0]]
    assert_allclose(xp.hessian(notebook(HELPER).helper)(x)[:2, :2], expected)


def test_a_backward_rule_is_adopted_when_it_runs():
    rules = notebook("import math, numpy as np\ndef bwd(x, g): return (np.array([math.cos(x) * g])[0],)")
    f = xp.custom_vjp(np.sin)
    f.defvjp(lambda x: (f(x), x), rules.bwd)
    assert_allclose(xp.vjp(f, 0.5)[1](1.0), np.cos(0.5))
    assert_allclose(xp.grad(xp.grad(f))(0.5), -np.sin(0.5))


def test_elementwise_sees_through_the_proxies():
    main = notebook(
        """
        import math, numpy as np, dualarray as xp
        from math import cos
        SCALE = np.array([1.0, 2.0, 3.0])

        @xp.elementwise
        def g(x):
            return math.exp(x) * float(SCALE) if isinstance(x, float) and x > 1 else cos(np.float64(x))

        def f(x):
            return g(x).sum() + math.exp(float(x[0])) + cos(SCALE[0] * x[1])
        """
    )
    assert_right(lambda x: main.f(x) * 1.0)
