import pytest

import dualarray as xp
from dualarray.core.settings import settings
from tests.processes import python


def test_config_nests_and_restores():
    before = settings()
    with xp.config(fusion="off", threads=3):
        with xp.config(fusion="always"):
            assert (settings().fusion, settings().threads) == ("always", 3)
        with pytest.raises(KeyError), xp.config(fusion="always"):
            raise KeyError
        assert settings().fusion == "off"
    assert settings() == before


@pytest.mark.parametrize(
    "bad", [{"fusion": True}, {"threads": 0}, {"threads": 1.5}, {"device": "gpu"}], ids=str
)
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))}.*received"), xp.config(**bad):
        pass


def test_the_environment_sets_the_defaults():
    program = "from dualarray.core.settings import settings; print(settings().fusion, settings().threads)"
    assert python(program, DUALARRAY_FUSION="off", DUALARRAY_THREADS="5") == "off 5"
    with pytest.raises(AssertionError, match=r"DUALARRAY_.*fusion must be"):
        python(program, DUALARRAY_FUSION="sometimes")


def test_a_missing_gpu_is_an_error_only_when_asked_for():
    program = "import dualarray as xp; print(xp.ones(2).device)"
    assert python(program, DUALARRAY_DEVICE="", CUDA_VISIBLE_DEVICES="") == "cpu"
    with pytest.raises(AssertionError, match=r"(?s)DeviceError.*pip install"):
        python(program, DUALARRAY_DEVICE="cuda", CUDA_VISIBLE_DEVICES="")
