"""Misfit of a Randles circuit with finite Warburg diffusion to a lithium cell's impedance spectrum."""
import cmath
import logging
from math import exp, log, tau
from types import SimpleNamespace

import numpy as np

logger = logging.getLogger(__name__)
NAMES = "L R0 Rct Q Rw td".split()


def parallel(*branches):
    return 1 / sum(1 / z for z in branches)


def impedance(c, hz):
    w = tau * hz
    root = cmath.sqrt(complex(0, w * c.td))
    warburg = c.Rw * cmath.tanh(root) / root
    cpe = cmath.rect(1 / (c.Q * w**c.alpha), -c.alpha * cmath.pi / 2)
    return 1j * w * c.L + c.R0 + parallel(c.Rct + warburg, cpe)


def unpack(x):
    c = SimpleNamespace(alpha=x[-1])
    for name, value in zip(NAMES, x):
        setattr(c, name, exp(value))
    return c


def f(x, freqs, measured):
    if not all(isinstance(v, (int, float)) for v in x):
        raise TypeError("circuit parameters must be real numbers")
    circuit = unpack(x)
    resid = []
    for hz, z in zip(freqs.tolist(), measured):
        modulus, phase = cmath.polar(impedance(circuit, hz) / z)
        resid.extend([log(modulus), phase])
    r = np.abs(resid) / 0.05
    huber = np.piecewise(r, [r < 1.345], [lambda e: e**2 / 2, lambda e: 1.345 * (e - 1.345 / 2)])
    logger.debug("%d outliers, worst %.3g", np.count_nonzero(r > 1.345), r.max())
    return huber.mean().item()


def args():
    freqs = np.logspace(-2, 4, 31)
    truth = unpack([log(v) for v in (2e-7, 0.021, 0.014, 1.8, 0.025, 40.0)] + [0.82])
    measured = np.array([impedance(truth, hz) for hz in freqs]) * (1 + 0.004 * np.sin(np.arange(31) * 2.4))
    return [log(v) for v in (2.4e-7, 0.019, 0.018, 1.4, 0.03, 30.0)] + [0.78], freqs, measured
