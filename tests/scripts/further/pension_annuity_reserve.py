"""Reserve for a book of deferred pensions under Gompertz-Makeham mortality with improvement."""
import numpy as np

OMEGA = 110
MEMBERS = np.array([(52, 0, 14.2), (61, 1, 22.0), (67, 0, 9.5), (74, 1, 18.1), (58, 1, 30.4), (83, 0, 7.7)],
                   dtype=[("age", int), ("scheme", int), ("pension", float)])


def f(basis, members, retirement=65):
    import copy

    def value(b):
        def hazard(age, year):
            mu = b["makeham"] + np.exp((age - b["mode"]) / b["spread"]) / b["spread"]
            if age > 95:  # late-life plateau
                mu = mu / (1 + 0.02 * (age - 95))
            return mu * (1 - b["improvement"]) ** year

        t = np.arange(OMEGA - members["age"].min())
        age = np.add.outer(members["age"], t)
        qx = -np.expm1(-np.vectorize(hazard, otypes=[float])(age + 0.5, t))
        np.putmask(qx, age >= OMEGA, 1.0)
        alive = np.roll(np.cumprod(1 - qx, axis=1), 1, axis=1)
        alive[:, 0] = 1
        short, mid, long_ = b["rates"]
        forward = np.select([t < 5, t < 20], [short, mid], default=long_)
        v = (1 + forward) / np.multiply.accumulate(1 + forward)
        cash = members["pension"][:, None] * np.power(1 + min(b["inflation"], 0.05), t)
        pv = np.sum(cash * alive * v, axis=1, where=age >= retirement)
        return np.bincount(members["scheme"], weights=pv)

    if not isinstance(basis.get("rates"), (list, tuple)):
        raise TypeError("rates must be a list of three forward rates")
    best = value(basis)
    stressed = copy.deepcopy(basis)
    stressed["mode"] += 2
    stressed["rates"] = [r - 0.005 for r in stressed["rates"]]
    margin = 0.25 * np.linalg.norm(value(stressed) - best)
    print("best estimate by scheme:", np.round(best, 1), "margin:", round(margin, 2))
    return best.sum() + margin


def args():
    return {"makeham": 0.0008, "mode": 88.0, "spread": 9.5, "improvement": 0.012,
            "inflation": 0.025, "rates": [0.041, 0.037, 0.033]}, MEMBERS
