"""Log likelihood of a primate alignment under the GTR model by Felsenstein's pruning."""
import numpy as np
import scipy.linalg
from scipy.spatial.distance import squareform
from scipy.special import logsumexp, softmax

TREE = ((("human", "chimp"), "gorilla"), "orang", "gibbon")
CODE = dict(zip("ACGT", np.identity(4)), N=np.ones(4))


def rate_matrix(exchange, freqs):
    Q = squareform(exchange) * freqs
    Q -= np.diagflat(Q.sum(1))
    return Q / -np.einsum("i,ii", freqs, Q)


def partials(node, Q, lengths, tips):
    if isinstance(node, str):
        return tips[node]
    messages = []
    for child in node:
        P = scipy.linalg.expm(Q * next(lengths))
        messages.append(partials(child, Q, lengths, tips) @ P.T)
    return np.multiply.reduce(messages)


def f(x, alignment):
    log_t, log_ex, logit, (log_spread,) = np.split(x, [7, 12, 15])
    freqs = softmax(np.insert(logit, 0, 0.0))
    Q = rate_matrix(np.append(np.exp(log_ex), 1.0), freqs)
    tips = {name: np.array([CODE[c] for c in seq]) for name, seq in alignment.items()}
    rates = np.exp(log_spread) ** np.array([-1, 0, 1])
    rates /= rates.mean()
    site = np.stack([partials(TREE, r * Q, iter(np.exp(log_t)), tips).dot(freqs) for r in rates], axis=-1)
    return logsumexp(np.log(site), axis=-1, b=1 / len(rates)).sum()


def args():
    alignment = {"human": "AAGCTTCACCGGCGCAGTCATTCTCATAAT", "chimp": "AAGCTTCACCGGCGCAATTATCCTCATAAT",
                 "gorilla": "AAGCTTCACCGGCGCAGTTGTTCTTATAAT", "orang": "AAGCTTCACCGGCGCAACCACCCTCATGAT",
                 "gibbon": "AAGCTTTACAGGTGCAACCGTCCTCATNAT"}
    x = np.log(np.r_[0.04, 0.02, 0.045, 0.05, 0.06, 0.1, 0.13, 1.2, 5.0, 0.8, 0.6, 6.0, 1.1, 0.5, 0.9, 2.5])
    return x, alignment
