"""When a buffer may be overwritten."""

import numpy as np

from dualarray.core.devices import CPU
from dualarray.core.ownership import Cell, is_donated, rewrite
from dualarray.core.values import Data


def test_a_donation_ends_before_the_value_dies():
    seen = []

    class Watched(Data):
        def __del__(self):
            seen.append(is_donated(self))

    def change(old):
        seen.append(is_donated(old))
        return Data(np.ones(3), CPU)

    rewrite(Cell(Watched(np.zeros(3), CPU)), change)
    assert seen == [True, False]
