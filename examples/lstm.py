"""ADBench's LSTM: a stack of cells with diagonal weights that predicts each next character of a text.

`main` has, for each layer, the weights and then the biases of the forget, input, output and change gates.
`extra` has the weights of the input, and the weights and biases of the output.
"""

import numpy as np

import dualarray as xp


def sigmoid(x, xp):
    return 1 / (1 + xp.exp(-x))


def cell(weights, biases, hidden, memory, x, xp):
    forget = sigmoid(x * weights[0] + biases[0], xp)
    admit = sigmoid(hidden * weights[1] + biases[1], xp)
    emit = sigmoid(x * weights[2] + biases[2], xp)
    memory = memory * forget + admit * xp.tanh(hidden * weights[3] + biases[3])
    return emit * xp.tanh(memory), memory


def loss(params, state, text, xp=xp, scan=xp.scan):
    """The mean cross entropy. `state` has the hidden values and the memory of each layer."""
    main, extra = params
    layers = [[tuple(part) for part in layer] for layer in main]

    def step(state, x):
        after = []
        for (weights, biases), (hidden, memory) in zip(layers, state):
            x, memory = cell(weights, biases, hidden, memory, x, xp)
            after.append((x, memory))
        return after, x

    _, outputs = scan(step, [tuple(layer) for layer in state], text[:-1] * extra[0])
    scores = outputs * extra[1] + extra[2]
    # ADBench adds 2 to the normalising sum.
    log_odds = scores - xp.log(xp.sum(xp.exp(scores), axis=1, keepdims=True) + 2)
    return -xp.mean(text[1:] * log_odds)


derivative = xp.grad(loss)


def problem(layers=2, characters=1024, bits=14):
    rng = np.random.default_rng(0)
    params = rng.random((layers, 2, 4, bits)), rng.random((3, bits))
    return params, rng.random((layers, 2, bits)), np.round(rng.random((characters, bits)))


def main(**sizes):
    params, *data = problem(**sizes)
    descend = xp.value_and_grad(loss)
    for step in range(3):
        value, gradient = descend(params, *data)
        print(f"step {step}: loss {value:.5f}")
        params = tuple(p - g for p, g in zip(params, gradient))


if __name__ == "__main__":
    main()
