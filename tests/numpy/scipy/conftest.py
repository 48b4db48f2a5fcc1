import pytest

import dualarray as xp


@pytest.fixture(autouse=True)
def without_adoption():
    """These tests call the replacements themselves. Those of scripts turn adoption on again."""
    with xp.config(adopt=False):
        yield
