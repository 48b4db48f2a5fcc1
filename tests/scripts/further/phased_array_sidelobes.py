"""Directivity and sidelobe level of a steered linear antenna array with a Kaiser taper."""
import numpy as np

N = 12
THETA = np.radians(np.linspace(-89, 89, 357))


def db(x):
    return 10 * np.log10(x)


def f(design, steer_deg, trials=6):
    beta, gaps, trim = design[0], design[1:N // 2 + 1], design[N // 2 + 1:]
    half = np.add.accumulate(gaps) - gaps[0] / 2
    x = np.hstack((-half[::-1], half))  # wavelengths
    taper = np.i0(beta * np.sqrt(1 - (x / (x[-1] + 0.25)) ** 2)) / np.i0(beta)
    u0 = np.sin(np.radians(steer_deg))
    w = taper.astype(complex)
    w *= np.exp(-1j * (2 * np.pi * x * u0 + np.pad(trim, (N - len(trim)) // 2)))

    coupling = np.sinc(2 * (x[:, None] - x[None, :]))
    peak = abs(w @ np.exp(2j * np.pi * x * u0)) ** 2
    directivity = peak / np.real(w.conj() @ coupling @ w)

    rng = np.random.default_rng(77)
    built = w * rng.normal(1, 0.03, (trials, N)) * np.exp(1j * rng.vonmises(0, 400, (trials, N)))
    steering = np.exp(2j * np.pi * np.kron(x[:, None], np.sin(THETA)[None]))
    power = np.abs(np.matmul(built, steering)) ** 2 * np.cos(THETA)
    power /= np.max(power, axis=1, keepdims=True)
    side = np.compress(np.abs(np.sin(THETA) - u0) > 0.27, power, axis=1)
    worst = np.partition(side, -5, axis=1)[:, -5:].mean(axis=1)
    return np.percentile(db(worst), 75) - db(directivity)


def args():
    return np.r_[2.8, 0.48, 0.5, 0.51, 0.53, 0.56, 0.6, 0.02, -0.03, 0.015, 0.04], 18.0
