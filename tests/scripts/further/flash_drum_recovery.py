"""Profit rate of an isothermal flash drum with Wilson activity coefficients and Rachford-Rice."""
import numpy as np

# acetone, methanol, water: log10(P/bar) = A - B/(T + C)
ANTOINE = np.array([[4.42448, 1312.253, -32.445], [5.20409, 1581.341, -33.50], [5.08354, 1663.125, -45.622]])
VOLUME = np.array([74.05, 40.73, 18.07])
ENERGY = np.array([[0.0, -161.9, 291.3], [583.1, 0.0, 107.4], [1448.0, 469.6, 0.0]])


def wilson(x, T):
    lam = np.divide.outer(VOLUME, VOLUME).T * np.exp(-ENERGY / (1.987 * T))
    s = lam.dot(x)
    return np.exp(1 - np.log(s) - (x / s) @ lam)


def rachford_rice(z, K):
    beta, step = 0.5, 1.0
    while abs(step) > 1e-13:
        t = (K - 1) / (1 + beta * (K - 1))
        step = np.inner(z, t) / np.inner(z, t**2)
        beta = min(max(beta + step, -0.2), 1.2)
    return beta


def f(conditions, feed, price):
    T, P = conditions
    assert T > 273.15 and P > 0, "T in kelvin, P in bar"
    z = np.asarray(feed, dtype=float)
    z = z / z.sum()
    A, B, C = ANTOINE.T
    psat = 10 ** (A - B / (T + C))
    x = z.copy()
    for it in range(100):
        K = wilson(x, T) * psat / P
        beta = rachford_rice(z, K)
        x_old, x = x, z / (1 + beta * (K - 1))
        if np.allclose(x, x_old, rtol=0, atol=1e-11):
            break
    else:
        raise RuntimeError("flash did not converge at T = %.2f K" % T)
    vapour = beta * sum(feed) * K * x
    return float(np.dot(price, vapour) - 0.05 * (T - 298.15))


def args():
    return (349.0, 1.013), [15, 25, 60], [1.1, 0.5, -0.3]
