"""``scipy.special``."""

from typing import Any

from dualarray.array.dualarray import wrap
from dualarray.array.operands import to_value
from dualarray.ops import special

COVERED: dict[str, Any] = {"erf": lambda x: wrap(special.erf(to_value("erf", x * 1.0)))}
