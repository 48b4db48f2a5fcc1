"""What the namespace says about itself and its dtypes."""

import array_api_compat
import numpy as np
import pytest

import dualarray as xp
from tests.checks import assert_same


@pytest.mark.parametrize("version", [None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"])
def test_one_namespace_serves_every_version(version):
    assert xp.ones(1).__array_namespace__(api_version=version) is xp


def test_array_agnostic_code_finds_the_namespace():
    assert array_api_compat.array_namespace(xp.ones(1), 2.0) is xp
    assert xp.__array_api_version__ == "2025.12"


def test_devices_follow_the_machine_and_the_settings(emulator):
    info = xp.__array_namespace_info__()
    assert info.devices() == ("cpu", "cuda:0", "cuda:1")
    with xp.config(device="cuda:1"):
        assert info.default_device() is info.devices()[2]


def test_the_default_dtypes_are_those_that_arrays_get():
    assert xp.__array_namespace_info__().default_dtypes() == {
        "real floating": xp.asarray(1.0).dtype,
        "complex floating": xp.asarray(1j).dtype,
        "integral": xp.asarray(1).dtype,
        "indexing": xp.argmax(xp.ones(2)).dtype,
    }


def test_dtypes_by_kind():
    info = xp.__array_namespace_info__()
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert len(info.dtypes()) == 13
    assert xp.isdtype(np.float16, "real floating")
    assert not xp.isdtype(xp.bool, ("numeric", xp.int8))


def test_arrays_can_have_as_many_axes_as_is_claimed():
    most = xp.__array_namespace_info__().capabilities()["max dimensions"]
    x = xp.tile(xp.ones((1,) * most), (1,) * most)
    assert_same(xp.sum(x + x), 2.0)


def test_limits_are_python_numbers_and_ignore_derivatives():
    z = xp.dual(np.ones(2, np.complex64), np.ones((1, 2), np.complex64))
    info = xp.finfo(z)
    assert (info.bits, info.eps, info.dtype) == (32, 2.0**-23, xp.float32)
    assert {type(info.eps), type(info.min), type(info.max), type(info.smallest_normal)} == {float}
    assert xp.iinfo(xp.uint64).max == 2**64 - 1
    assert xp.can_cast(z, xp.complex128)
    assert not xp.can_cast(z, xp.float64)
    assert np.can_cast(z, np.float64, "unsafe")


def test_a_dtype_equals_that_of_its_arrays_and_nothing_else():
    names = list(xp.__array_namespace_info__().dtypes())
    for name in names:
        others = [None, *(xp.ones(1, dtype=getattr(xp, other)).dtype for other in names)]
        assert [getattr(xp, name) == other for other in others] == [name == other for other in [None, *names]]
