"""``scipy.stats``."""

from typing import Any

from scipy import stats

from dualarray.interop.scipy.stats import continuous, descriptive, discrete, multivariate
from dualarray.interop.scipy.stats.distributions import Distribution, Frozen

COVERED = {**continuous.COVERED, **discrete.COVERED, **multivariate.COVERED, **descriptive.COVERED}

_UNIVARIATE = (stats.rv_continuous, stats.rv_discrete)


def for_instance(original: Any) -> Any:
    """The stand-in for a frozen distribution, or for a distribution without formulas, which refuses by name."""
    if isinstance(original, _UNIVARIATE):
        return Distribution(f"scipy.stats.{original.name}", original, {}, ())
    if isinstance(getattr(original, "dist", None), _UNIVARIATE):
        name, args, kwargs = original.dist.name, original.args, original.kwds
        if name not in COVERED or type(original.dist) is not type(getattr(stats, name)):
            return None
    else:
        name, args = type(original).__name__.removesuffix("_frozen"), ()
        if name not in multivariate.COVERED:
            return None
        kwargs = {key: getattr(original, key) for key in COVERED[name].parameters if hasattr(original, key)}
    return Frozen(COVERED[name].stand_in(f"scipy.stats.{name}", getattr(stats, name)), args, kwargs, original)
