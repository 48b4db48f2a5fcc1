"""Flatness and ringing of a loudspeaker corrected by a cascade of peaking biquads."""
from functools import reduce
from math import cos, pi, sin

import numpy as np
from scipy import signal

FS = 48000
FREQS = np.geomspace(60, 16000, 96)


def peaking(f0, gain_db, q):
    A = 10.0 ** (gain_db / 40)
    w0 = 2 * pi * f0 / FS
    alpha = sin(w0) / (2 * q)
    b = np.array([1 + alpha * A, -2 * cos(w0), 1 - alpha * A])
    a = np.array([1 + alpha / A, -2 * cos(w0), 1 - alpha / A])
    return b / a[0], a / a[0]


def f(bands, measured_db):
    sections = [peaking(1000 * khz, g, q) for khz, g, q in bands]
    b, a = (reduce(np.convolve, coeffs) for coeffs in zip(*sections))
    _, H = signal.freqz(b, a, worN=FREQS, fs=FS)
    level = measured_db + 20 * np.log10(np.abs(H))
    weight = np.where((FREQS > 300) & (FREQS < 5000), 2.0, 1.0)
    level -= np.average(level, weights=weight)
    flatness = np.sqrt(np.average(np.square(level), weights=weight))

    h = signal.unit_impulse(256)
    for bk, ak in sections:
        h = signal.lfilter(bk, ak, h)
    schroeder = np.flip(np.cumsum(np.flip(h**2)))
    delay_ms = -1e3 * np.gradient(np.unwrap(np.angle(H)), 2 * pi * FREQS)
    return flatness + 200 * schroeder[24] / schroeder[0] + delay_ms.std()


def args():
    octave = np.log2(FREQS / 1000)
    measured = 86 + 4 * np.exp(-3 * (octave + 0.3) ** 2) - 3 * np.exp(-4 * (octave - 1.6) ** 2) + 0.7 * octave
    return [(0.9, -3.0, 1.4), (2.8, 2.2, 2.0), (9.0, -1.5, 0.8)], measured
