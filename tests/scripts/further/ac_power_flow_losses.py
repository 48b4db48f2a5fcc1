"""Network losses and voltage deviation of a five-bus feeder from a Z-bus load flow."""
import numpy as np
from numpy.linalg import inv

#          from to  r      x     b
BRANCH = [(0, 1, 0.02, 0.06, 0.06), (0, 2, 0.08, 0.24, 0.05), (1, 2, 0.06, 0.18, 0.04),
          (1, 3, 0.06, 0.18, 0.04), (1, 4, 0.04, 0.12, 0.03), (3, 4, 0.08, 0.24, 0.05)]


def make_ybus(n, tap):
    Y = np.zeros((n, n), dtype=np.complex128)
    for k, (i, j, r, x, b) in enumerate(BRANCH):
        y = 1 / complex(r, x)
        t = tap if k == 0 else 1.0
        Y[i, i] += (y + 0.5j * b) / t**2
        Y[j, j] += y + 0.5j * b
        Y[i, j] -= y / t
        Y[j, i] -= y / t
    return Y


def f(controls, load, verbose=False):
    n = load.size
    Y = make_ybus(n, controls["tap"])
    Y[np.diag_indices(n)] += 1j * np.r_[0, 0, controls["shunts"]]
    S = -load
    S[1] += controls["gen"]["P"] + 1j * controls["gen"]["Q"]
    pq = np.setdiff1d(np.arange(n), [0])
    Z = inv(Y[np.ix_(pq, pq)])
    V = np.full(n, controls["v_slack"], dtype=complex)
    err, it = np.inf, 0
    while err > 1e-13 and it < 60:
        Vnew = Z @ (np.conj(S[pq] / V[pq]) - Y[pq, 0] * V[0])
        err = np.abs(Vnew - V[pq]).max()
        V[pq] = Vnew
        it += 1
        if verbose:
            print(f"iter {it:2d}  mismatch {err:.3e}")
    loss = np.vdot(V, Y @ V).real
    spread = np.ptp(np.angle(V, deg=True))
    return 100 * loss + 50 * np.sum((abs(V) - 1) ** 2) + 0.1 * spread


def args():
    controls = {"tap": 0.985, "v_slack": 1.04, "gen": {"P": 0.4, "Q": 0.22}, "shunts": np.array([0.05, 0.03, 0.08])}
    return controls, np.array([0, 0.2 + 0.1j, 0.45 + 0.15j, 0.4 + 0.05j, 0.6 + 0.1j]), True
