"""Ice volume of a valley glacier after some decades, shallow-ice flowline model ported from MATLAB."""
from numpy import *

rho = 910.0
g = 9.81
n = 3


def f(p, x, bed, H0, nt):
    A = p[0] * 1e-16      # Glen rate factor, Pa^-3 yr^-1
    ELA = p[1] * 1000     # equilibrium line, m
    grad = p[2] / 100     # balance gradient, 1/yr
    fs = p[3] * 1e-12     # sliding
    nx = size(x)
    dx = x[1] - x[0]
    dt = 0.25
    H = zeros((nx, nt + 1))
    H[:, 0] = H0
    q = zeros(nx + 1)
    for k in range(nt):
        s = bed + H[:, k]
        dsdx = diff(s) / dx
        Hm = 0.5 * (H[0:nx - 1, k] + H[1:nx, k])
        D = (rho * g) ** n * (2 * A / (n + 2) * power(Hm, n + 2) + fs * Hm**n) * absolute(dsdx) ** (n - 1)
        q[1:nx] = -D * dsdx
        b = grad * (s - ELA)
        b[b > 1.5] = 1.5
        Hn = H[:, k] + dt * (b - diff(q) / dx)
        Hn[nonzero(Hn < 0)] = 0
        H[:, k + 1] = Hn
        if mod(k, 40) == 0:
            print("t = %5.1f yr   Hmax = %7.2f m" % (k * dt, amax(Hn)))
    assert all(isfinite(H)), "unstable, reduce dt"
    width = 600 + 1.5 * H[:, -1]
    return sum(width * H[:, -1]) * dx / 1e9


def args():
    x = arange(25) * 400.0
    bed = 3200 - 0.11 * x + 25 * sin(x / 900)
    H0 = 130 * sqrt(clip(1 - (x / 7000) ** 2, 0, None))
    return array([0.75, 2.93, 0.7, 0.6]), x, bed, H0, 80
