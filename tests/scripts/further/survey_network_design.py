"""Mean error-ellipse size of a geodetic control network as a function of where new stations are set."""
from itertools import combinations
from math import atan2, dist, fsum, hypot, radians, sqrt

import numpy as np

ARCSEC = radians(1 / 3600)


def observation_rows(points, unknown):
    """Yield weighted rows of the design matrix: a distance and an azimuth for each sight line."""
    for a, b in combinations(sorted(points), 2):
        if (a not in unknown and b not in unknown) or dist(points[a], points[b]) > 1500:
            continue
        de, dn = (q - p for p, q in zip(points[a], points[b]))
        s, az = hypot(de, dn), atan2(de, dn)
        u = np.array([np.sin(az), np.cos(az)])
        for partial, sd in (u, 0.002 + 2e-6 * s), (u[::-1] * [1, -1] / s, hypot(3 * ARCSEC, 0.001 / s)):
            row = np.zeros((len(unknown), 2))
            for name, sign in (a, -1), (b, 1):
                if name in unknown:
                    row[unknown.index(name)] = sign * partial
            yield row.flatten() / sd


def f(stations, control):
    unknown = list(stations)
    A = np.array(list(observation_rows(control | stations, unknown)))
    assert np.linalg.matrix_rank(A) == A.shape[1], "datum defect"
    Qxx = np.linalg.pinv(A.T @ A)
    semi_major = []
    for i, name in enumerate(unknown):
        small, large = np.linalg.eigvalsh(Qxx[2 * i:2 * i + 2, 2 * i:2 * i + 2])
        semi_major.append(1000 * sqrt(large))
        print("{:>3s}: a = {:.2f} mm, b = {:.2f} mm".format(name, semi_major[-1], 1000 * sqrt(small)))
    redundancy = 1 - np.einsum("ij,jk,ik->i", A, Qxx, A)
    return fsum(semi_major) / len(semi_major) + 0.1 / redundancy.min()


def args():
    stations = {"N1": (420.0, 610.0), "N2": (1130.0, 480.0), "N3": (860.0, 1190.0)}
    return stations, {"A": (0, 0), "B": (1700, 90), "C": (1350, 1750), "D": (-120, 1380)}
