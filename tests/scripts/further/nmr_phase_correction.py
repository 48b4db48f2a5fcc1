"""Entropy criterion for automatic phasing and apodisation of a proton NMR spectrum."""
import numpy as np


def process(fid, dwell, ph0, ph1, lb):
    from scipy import fft

    t = dwell * np.arange(fid.size)
    data = fid * np.exp(-np.pi * lb * t)
    data[0] *= 0.5
    spec = fft.fftshift(fft.fft(data, n=2 * fid.size))
    ramp = fft.fftshift(fft.fftfreq(spec.size))
    spec *= np.exp(1j * np.deg2rad(ph0 + ph1 * ramp))
    return ramp, spec.real


def f(settings, fid, dwell):
    from numpy.lib.stride_tricks import sliding_window_view
    from numpy.polynomial import Polynomial, legendre
    from scipy.stats import entropy

    x, y = process(fid, dwell, *settings)
    basis = legendre.legvander(2 * x, 2)
    quiet = np.r_[0:60, 230:270, -60:0]
    coef, *_ = np.linalg.lstsq(basis[quiet], y[quiet], rcond=None)
    y = y - basis @ coef
    window = np.hanning(7)
    y = sliding_window_view(np.pad(y, 3, mode="reflect"), 7) @ (window / window.sum())
    y /= np.abs(y).max()
    negative = y[y < 0]
    curvature = Polynomial(coef).deriv(2)(0.0)
    return entropy(np.diff(y) ** 2) + 5 * negative.dot(negative) + 0.01 * curvature**2


def args():
    dwell = 1e-3
    t = np.arange(256) * dwell
    lines = [(-260, 1.0, 0.05), (-238, 1.0, 0.05), (115, 3.0, 0.07), (290, 1.5, 0.04)]
    fid = sum(a * np.exp(2j * np.pi * nu * (t + 1e-4) - t / T2 + 0.6j) for nu, a, T2 in lines)
    noise = np.random.default_rng(3).standard_normal(512).view(complex)
    return (-25.0, -20.0, 2.5), fid + 0.02 * noise, dwell
