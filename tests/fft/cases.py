"""Cases for the functions of `dualarray.fft` and for its primitives."""

import numpy as np

import dualarray as xp
from tests.ops.cases import Case, complex_, real

NO_DERIVATIVE: set[str] = set()


def case(name, x, **options):
    return Case(
        name,
        lambda x: getattr(xp.fft, name)(x, **options),
        (x,),
        lambda x: getattr(np.fft, name)(x, **options),
    )


def _of_spacing(module, name, n):
    return lambda d: getattr(module.fft, name)(n, d=d)


def _cases():
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        x = real(5, 4) if name in ("rfft", "ihfft") else complex_(5, 4)
        yield case(name, x)
        yield case(name, x, n=3, axis=0, norm="ortho")
        yield case(name, x, n=10, axis=0, norm="forward")
        yield case(name, x, n=1)
    yield case("fft", real(5))
    for name in ("fftn", "ifftn", "rfftn", "irfftn"):
        x = real(2, 3, 4) if name == "rfftn" else complex_(2, 3, 4)
        yield case(name, x)
        yield case(name, x, s=(3, 5), axes=(2, 0), norm="ortho")
        yield case(name, x, s=(-1, -1), axes=(0, 1))
    for name in ("fftshift", "ifftshift"):
        yield case(name, real(3, 4))
        yield case(name, real(3, 4), axes=0)
    for name in ("fftfreq", "rfftfreq"):
        for n in (4, 5):
            yield Case(name, _of_spacing(xp, name, n), (np.array(0.7),), _of_spacing(np, name, n))


CASES = list(_cases())

PRIMITIVE_CASES = [
    case("fft", complex_(3)),
    case("ifft", complex_(3)),
    case("rfft", real(4)),
    case("irfft", complex_(3), n=5),
]
