import pytest

import dualarray as xp
from tests.transforms.scalar.programs import check


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, path):
    check(seed)


def test_more_random_programs_without_kernels():
    with xp.config(fusion="off"):
        for seed in range(12, 60):
            check(seed)
