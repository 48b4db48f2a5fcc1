"""What a dataclass derives from its fields follows them."""

import dataclasses
import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualarray as xp
from tests.transforms.jit.counting import counted


@dataclasses.dataclass
class Disc:
    radius: float

    @functools.cached_property
    def area(self):
        return math.pi * self.radius**2


@dataclasses.dataclass(frozen=True)
class Noise:
    log_scale: float

    def __post_init__(self):
        if self.log_scale > 50:
            raise ValueError("too large")
        object.__setattr__(self, "scale", np.exp(self.log_scale))


@dataclasses.dataclass
class Model:
    noise: Noise
    weights: np.ndarray
    total: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.total = np.sum(self.weights) * self.noise.scale
        self.calls, self.label = [], "model"
        square = self.weights**2
        self.squared = lambda: square


def likelihood(noise):
    return noise.log_scale + 0.5 * (3 / noise.scale) ** 2


def test_a_cached_property_that_is_warm():
    disc = Disc(2.0)
    assert disc.area == 4 * math.pi
    assert_allclose(xp.grad(lambda d: d.area + d.radius)(disc).radius, 4 * math.pi + 1)
    assert vars(disc)["area"] == 4 * math.pi


def test_post_init_under_each_transform():
    assert_allclose(xp.grad(likelihood)(Noise(0.0)).log_scale, -8)
    assert_allclose(xp.jvp(likelihood, (Noise(0.0),), (Noise(1.0),))[1], -8)
    xp.check_grads(likelihood, (Noise(0.3),), order=2)
    jitted = counted(xp.grad(likelihood))
    for x in (0.0, 0.5, 1.0):
        assert_allclose(jitted(Noise(x)).log_scale, 1 - 9 * math.exp(-2 * x))
    assert jitted.runs() == 1


def test_nested_dataclasses_and_what_is_not_derived():
    def cost(model):
        model.calls.append(model.label)
        return model.total + np.sum(model.squared())

    model = Model(Noise(0.0), np.array([1.0, 2.0]))
    model.label = "renamed"
    slopes = xp.grad(cost)(model)
    assert_allclose([slopes.noise.log_scale, *slopes.weights, slopes.total], [3, 3, 5, 0])
    assert model.calls == ["renamed"]


def test_under_vmap_each_slice_derives_its_own():
    @dataclasses.dataclass
    class Line:
        slope: np.ndarray

        def __post_init__(self):
            self.angle = np.arctan(self.slope)

    assert_allclose(xp.vmap(lambda line: line.angle * 2)(Line(np.arange(3.0))), 2 * np.arctan(np.arange(3.0)))


def test_what_cannot_be_derived_again_is_loud_and_draws_nothing(rng):
    @dataclasses.dataclass
    class Jittered:
        scale: float

        def __post_init__(self):
            self.offset = self.scale * rng.normal()

    jittered = Jittered(2.0)
    state = rng.bit_generator.state
    with pytest.warns(RuntimeWarning, match=r"\.offset.*no derivative"):
        assert xp.value_and_grad(lambda j: j.offset + j.scale)(jittered)[0] == jittered.offset + 2
    assert rng.bit_generator.state == state


@pytest.mark.parametrize("steps", [3, 400])
def test_the_carry_of_a_scan(steps):
    @dataclasses.dataclass
    class Body:
        speed: float

        def __post_init__(self):
            self.drag = 0.01 * self.speed**2

    def scanned(speed):
        return xp.scan(lambda body, push: (Body(body.speed - body.drag + push), None), Body(speed), pushes)[
            0
        ].speed

    def looped(speed):
        for push in pushes:
            speed = speed - 0.01 * speed**2 + push
        return speed

    pushes = np.full(steps, 0.001)
    assert_allclose(xp.value_and_grad(scanned)(2.0), xp.value_and_grad(looped)(2.0))
