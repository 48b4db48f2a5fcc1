import pytest

import dualarray as xp


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cupy")
    with xp.config(device=request.param):
        yield request.param
