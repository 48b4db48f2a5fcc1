"""A few of the random programs that `stateful_programs` makes."""

from tests.transforms.jit.stateful_programs import check_program


def test_random_stateful_programs():
    assert sum(map(check_program, range(60))) > 300  # so that replays are what is being tested
