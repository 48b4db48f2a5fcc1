"""Sodium charge and voltage error of one action potential in a Hodgkin-Huxley membrane."""
import math

import numpy as np


class Membrane:
    E = {"Na": 50.0, "K": -77.0, "leak": -54.4}

    def __init__(self, gNa, gK, gL, Cm=1.0, celsius=6.3):
        self.gNa, self.gK, self.gL, self.Cm = gNa, gK, gL, Cm
        self.phi = math.pow(3, (celsius - 6.3) / 10)
        self.V = -65.0
        a, b = self.rates()
        self.gates = a / (a + b)

    def rates(self):
        v = self.V
        alpha = [-0.1 * (v + 40) / math.expm1(-(v + 40) / 10), 0.07 * math.exp(-(v + 65) / 20),
                 -0.01 * (v + 55) / math.expm1(-(v + 55) / 10)]
        beta = [4 * math.exp(-(v + 65) / 18), 1 / (1 + math.exp(-(v + 35) / 10)), 0.125 * math.exp(-(v + 65) / 80)]
        return self.phi * np.array(alpha), self.phi * np.array(beta)

    @property
    def conductance(self):
        m, h, n = self.gates
        return dict(Na=self.gNa * m**3 * h, K=self.gK * n**4, leak=self.gL)

    def step(self, current, dt):
        a, b = self.rates()
        self.gates += (a / (a + b) - self.gates) * (1 - np.exp(-dt * (a + b)))
        g = self.conductance
        drive = current + sum(g[ion] * self.E[ion] for ion in g)
        self.V = (self.Cm * self.V + dt * drive) / (self.Cm + dt * sum(g.values()))
        return self.V, g["Na"] * (self.V - self.E["Na"])


def f(params, stimulus, dt):
    cell = Membrane(**params)
    V, I_Na = np.transpose([cell.step(i, dt) for i in stimulus])
    charge = -np.trapezoid(I_Na, dx=dt)
    return (charge / 1000 + ((V.max() - 30) / 10) ** 2 + ((V[-10:].mean() + 72) / 5) ** 2).item()


def args():
    stimulus = np.repeat([0.0, 20.0, 0.0], [5, 15, 80])
    return dict(gNa=120.0, gK=36.0, gL=0.3, Cm=1.0, celsius=9.0), stimulus, 0.06
