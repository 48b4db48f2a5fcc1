import re

import numpy as np
import pytest

from examples import numpyro_ode, torch_simulator
from tests.processes import ROOT, python


def test_the_network_learns_to_throw():
    before, after = torch_simulator.main()
    assert after < 0.2 < 2 < before


def test_the_posterior_holds_the_true_rates():
    draws = numpyro_ode.main(60, 80)
    assert np.all(np.abs(draws.mean(0) - numpyro_ode.TRUTH) < 4 * draws.std(0))
    assert np.all(draws.std(0) < 0.02)


@pytest.mark.parametrize("page", ["torch-and-jax.md"])
def test_the_examples_in_the_docs_run(page):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"))
    assert len(blocks) > 1
    python("\n".join(blocks))
