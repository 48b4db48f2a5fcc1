import sys
import textwrap
import types

import numpy as np
from numpy.testing import assert_allclose

import dualarray as xp

POINT = (0.4, 1.3, 0.7)


def differences(f, x):
    return [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(len(x))]


def assert_right(f, point=POINT):
    """Its value is plain NumPy's, and both modes agree with finite differences of that."""
    x = np.array(point)
    value, gradient = xp.value_and_grad(f)(x)
    assert_allclose(value, f(x.copy()), rtol=1e-13)
    assert_allclose(gradient, differences(f, x), rtol=1e-6, atol=1e-8)
    assert_allclose(xp.jacfwd(f)(x), gradient, rtol=1e-10, atol=1e-14)


def snapshot(*holders):
    return [{name: id(each) for name, each in vars(holder).items()} for holder in holders]


def notebook(text, name="__main__"):
    """A module that has no file, and whose functions have no source."""
    module = types.ModuleType(name)
    exec(textwrap.dedent(text), vars(module))
    return module


def installed(source, name="somelib"):
    """A module that dualarray takes for an installed package."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = f"/nowhere/site-packages/{name}.py"
    exec(
        compile("import math\nimport numpy as np\n" + textwrap.dedent(source), module.__file__, "exec"),
        vars(module),
    )
    return module


def importable(monkeypatch, folder, **sources):
    for name, text in sources.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
        monkeypatch.setitem(sys.modules, name, None)  # so that it is forgotten after the test
        del sys.modules[name]
    monkeypatch.syspath_prepend(folder)
