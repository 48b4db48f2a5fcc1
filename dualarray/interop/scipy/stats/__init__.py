"""``scipy.stats``."""

from typing import Any

from scipy import stats

from dualarray.interop.registry import entry_of, implementation_of, register
from dualarray.interop.scipy.stats import continuous, descriptive, discrete, multivariate  # noqa: F401
from dualarray.interop.scipy.stats.distributions import Distribution, Family, Frozen


def _without_formulas(original: Any) -> Distribution:
    return Distribution(f"scipy.stats.{original.name}", original, Family({}, ()))


def _frozen(name: str, args: Any, kwargs: Any, original: Any) -> Frozen | None:
    family = implementation_of(getattr(stats, name, None))
    return family and Frozen(
        Distribution(f"scipy.stats.{name}", getattr(stats, name), family), args, kwargs, original
    )


def _frozen_univariate(original: Any) -> Frozen | None:
    name = original.dist.name
    is_scipys = type(original.dist) is type(getattr(stats, name, None))
    return _frozen(name, original.args, original.kwds, original) if is_scipys else None


def _frozen_multivariate(original: Any) -> Frozen | None:
    name = type(original).__name__.removesuffix("_frozen")
    keys = multivariate.FAMILIES[name].parameters if name in multivariate.FAMILIES else ()
    return _frozen(
        name, (), {key: getattr(original, key) for key in keys if hasattr(original, key)}, original
    )


register(stats, multivariate.FAMILIES, Distribution)
entry_of(stats.rv_continuous).replace_instance = entry_of(stats.rv_discrete).replace_instance = (
    _without_formulas
)
entry_of(type(stats.norm()).__base__).replace_instance = _frozen_univariate
entry_of(type(stats.dirichlet([1, 1])).__base__).replace_instance = _frozen_multivariate
