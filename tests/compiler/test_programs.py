import pytest

from tests.generator import Program
from tests.programs import check, compare


@pytest.mark.parametrize("seed", range(70))
def test_small_programs_fused(seed):
    check(seed, large=False)


@pytest.mark.parametrize("seed", range(100, 125))
def test_large_programs(seed):
    check(seed, large=True)


@pytest.mark.parametrize(("comparison", "count"), [("eager", 400), ("deferred", 400), ("nested", 80)])
def test_programs_that_compile_nothing(comparison, count):
    for seed in range(count):
        compare(Program(seed), comparison)


@pytest.mark.parametrize("seed", range(60))
def test_programs_under_jit(seed):
    compare(Program(seed), "jit")
