"""Multiplication factor of a reflected slab reactor by one-group diffusion, translated from Fortran."""
import numpy as np


def tridag(a, b, c, r, u, n):
    gam = np.empty(n)
    bet = b[0]
    u[0] = r[0] / bet
    for j in range(1, n):
        gam[j] = c[j - 1] / bet
        bet = b[j] - a[j] * gam[j]
        u[j] = (r[j] - a[j] * u[j - 1]) / bet
    for j in range(n - 2, -1, -1):
        u[j] = u[j] - gam[j + 1] * u[j + 1]


def f(xs, mat, width):
    n = len(mat)
    h = width / float(n)
    tab = np.array(xs, dtype=np.float64, order="F")
    dif = tab[:, 0].take(mat)
    siga = tab[:, 1].take(mat)
    nusf = np.where(mat < 2, tab[mat, 2], 0.0)
    a = np.zeros(n); b = np.zeros(n); c = np.zeros(n)
    for i in range(n - 1):
        dt = 2.0e0 * dif[i] * dif[i + 1] / (dif[i] + dif[i + 1]) / h**2
        c[i] = -dt
        a[i + 1] = -dt
    for i in range(n):
        b[i] = siga[i] - a[i] - c[i]
    b[n - 1] = b[n - 1] + 2.0e0 * dif[n - 1] / (h * (h + 4.0e0 * dif[n - 1]))

    phi = np.ones(n)
    src = np.empty_like(phi)
    keff = 1.0
    iconv = 0
    nit = 0
    while iconv == 0:
        nit = nit + 1
        np.multiply(nusf, phi, out=src)
        sold = np.add.reduce(src)
        np.divide(src, keff, out=src)
        tridag(a, b, c, src, phi, n)
        kold = keff
        keff = keff * np.dot(nusf, phi) / sold
        if np.fabs(keff - kold) < 1.0e-12 or nit >= 200:
            iconv = 1
    print(" OUTER ITERATIONS %4d   K-EFF = %10.6f" % (nit, keff))
    return keff


def args():
    xs = [[1.20, 0.0210, 0.0235], [1.15, 0.0235, 0.0290], [0.90, 0.0085, 0.0]]
    return xs, np.array([0] * 5 + [1] * 5 + [2] * 4), 42.0
