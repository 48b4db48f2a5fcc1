import pytest

import dualarray as xp
from tests.transforms.scalar.programs import check, check_failures


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, path):
    check(seed)


def test_more_random_programs_without_kernels():
    with xp.config(fusion="off"):
        for seed in range(12, 60):
            check(seed)


def test_failures_and_second_derivatives_of_random_programs():
    with xp.config(fusion="off"):
        for seed in range(8):
            check_failures(seed)
