"""Total travel time on a small road network at logit user equilibrium under link tolls."""
from collections import defaultdict

import numpy as np

#        free-flow minutes, capacity
LINKS = {"AB": (6, 900), "AC": (9, 1200), "BC": (2, 600), "BD": (11, 1000), "CD": (7, 1100), "CE": (8, 700), "DE": (3, 900)}
ROUTES = [["ABD", "ACD", "ABCD"], ["ACE", "ABCE", "ABDE", "ACDE"], ["BCE", "BDE"]]


def f(tolls, demand, value_of_time=0.3, dispersion=0.25):
    names = list(LINKS)
    t0, cap = np.array(list(LINKS.values()), float).T
    paths = sum(ROUTES, [])
    route, link = np.array([(r, names.index(p[i:i + 2])) for r, p in enumerate(paths) for i in range(len(p) - 1)]).T
    sizes = [len(r) for r in ROUTES]
    starts = np.cumsum([0] + sizes[:-1])
    od = np.repeat(range(len(sizes)), sizes)
    charge = defaultdict(float, tolls)
    penalty = np.array([charge[k] for k in names]) / value_of_time

    flow = np.zeros(len(paths))
    volume, time = np.zeros((2, len(names)))
    while True:
        volume.fill(0)
        np.add.at(volume, link, flow[route])
        np.power(volume / cap, 4, out=time)
        time *= 0.15 * t0
        time += t0
        cost = np.bincount(route, (time + penalty)[link])
        cost -= np.minimum.reduceat(cost, starts)[od]
        share = np.exp(-dispersion * cost)
        share /= np.add.reduceat(share, starts)[od]
        gap = np.take(demand, od) * share - flow
        flow += 0.55 * gap
        if np.linalg.norm(gap, np.inf) < 1e-9:
            break
    print(f"busiest link {names[int(np.argmax(volume / cap))]}, v/c = {(volume / cap).max():.0%}")
    return float(volume @ time) / 60


def args():
    return {"AB": 0.5, "BC": 0.8, "CD": 0.35}, [900, 650, 400]
