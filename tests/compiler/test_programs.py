import pytest

import dualarray as xp
from tests.programs import Program, check, check_derivatives, check_values


@pytest.mark.parametrize("seed", range(100))
def test_small_programs_fused(seed):
    check(seed, large=False)


@pytest.mark.parametrize("seed", range(100, 140))
def test_large_programs(seed):
    check(seed, large=True)


def test_small_programs_eager():
    with xp.config(fusion="off"):
        for seed in range(300):
            check_values(Program(seed))
            check_derivatives(Program(seed))
