"""Tsai-Wu failure index of a carbon-epoxy laminate by classical lamination theory."""
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

E1, E2, G12, NU12 = 181e3, 10.3e3, 7.17e3, 0.28  # MPa
XT, XC, YT, YC, SC = 1500, 1500, 40, 246, 68
Q = np.linalg.inv([[1 / E1, -NU12 / E1, 0], [-NU12 / E1, 1 / E2, 0], [0, 0, 1 / G12]])


@dataclass
class Ply:
    angle: float
    thickness: float
    radians: float = field(init=False)

    def __post_init__(self):
        if self.thickness <= 0:
            raise ValueError(f"bad ply thickness {self.thickness}")
        self.radians = np.deg2rad(self.angle)

    @cached_property
    def T(self):
        c, s = np.cos(self.radians), np.sin(self.radians)
        return np.array([[c * c, s * s, c * s], [s * s, c * c, -c * s], [-2 * c * s, 2 * c * s, c * c - s * s]])

    @property
    def Qbar(self):
        return np.linalg.multi_dot([self.T.T, Q, self.T])

    def tsai_wu(self, strain):
        s1, s2, t12 = Q @ self.T @ strain
        F11, F22 = 1 / (XT * XC), 1 / (YT * YC)
        a = F11 * s1**2 + F22 * s2**2 + (t12 / SC) ** 2 - (F11 * F22) ** 0.5 * s1 * s2
        b = (1 / XT - 1 / XC) * s1 + (1 / YT - 1 / YC) * s2
        return 1 / max(np.roots([a, b, -1]).real)


def f(layup, loads):
    plies = [Ply(*row) for row in zip(*layup)]
    z = np.concatenate(([0], np.cumsum([p.thickness for p in plies])))
    z -= z[-1] / 2
    stiffness = np.array([p.Qbar for p in plies])
    A, B, D = (np.tensordot(np.ediff1d(z**k) / k, stiffness, axes=1) for k in (1, 2, 3))
    eps0, kappa = np.linalg.solve(np.block([[A, B], [B, D]]), loads).reshape(2, 3)
    index = np.fromiter((p.tsai_wu(eps0 + zk * kappa) for i, p in enumerate(plies) for zk in z[i:i + 2]), float)
    return np.linalg.norm(index, ord=8)


def args():
    return ([5.0, 42.0, -48.0, 85.0, -10.0], [0.25, 0.125, 0.15, 0.2, 0.25]), [120, 45, 15, 4, -1.5, 0.5]
