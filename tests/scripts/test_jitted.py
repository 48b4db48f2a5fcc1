"""Each script has the same gradient under `jit`: where it was recorded, nearby, and where it takes other branches."""

import numpy as np

import dualarray as xp
from dualarray.transforms import trees
from tests.scripts.test_scripts import script as script
from tests.transforms.jit.counting import counted

#: The scripts whose way through their code depends on the argument that is differentiated.
BRANCHING = {"garch_likelihood", "wind_turbine_yield"}
#: Those that branch only inside loops, which roll, so that one recording serves all points.
ROLLED = {"exoplanet_radial_velocity", "rainfall_runoff_calibration", "sphere_tracing_depth"}


def moved(tree, step, rng):
    leaves, structure = trees.flatten(tree)
    factors = [np.exp(step * rng.normal(size=np.shape(x) or None)).tolist() for x in leaves]
    return trees.unflatten(structure, [x * factor for x, factor in zip(leaves, factors)])


def test_gradient(script, rng):
    first, *others = script.args()
    plain = xp.value_and_grad(script.f)
    jitted = counted(plain)

    def check(point):
        got, expected = (trees.flatten(f(point, *others))[0] for f in (jitted, plain))
        for each, reference in zip(got, expected, strict=True):
            np.testing.assert_allclose(each, reference, rtol=1e-8, atol=1e-10 * np.max(np.abs(reference)))

    check(first)
    jitted(moved(first, 1e-12, rng), *others)
    assert jitted.runs() == 1
    branches = script.__name__ in BRANCHING
    for step in (0.05, 0.3, 1.0) if branches or script.__name__ in ROLLED else (0.3,):
        check(moved(first, step, rng))
        if jitted.runs() > 1:
            break
    assert jitted.runs() == 1 + branches
