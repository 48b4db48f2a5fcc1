"""Trains a PyTorch network through a NumPy simulator.

The network is given a target on the ground, and chooses the speed and angle of a throw. The only training signal is
where the simulator says that the ball lands, after a flight with air resistance.
"""

import numpy as np
import torch

import dualarray as xp

GRAVITY, DRAG, STEP = 9.81, 0.05, 0.05


def landing(speed, angle):
    """The distance of each throw. This is plain NumPy, with writes and a loop whose length depends on the data."""
    velocity = speed * np.array([np.cos(angle), np.sin(angle)])
    position, distance = np.zeros_like(velocity), np.zeros_like(speed)
    position[1] = 1.5
    while np.any(position[1] > 0):
        before = position.copy()
        velocity -= STEP * DRAG * np.hypot(velocity[0], velocity[1]) * velocity
        velocity[1] -= STEP * GRAVITY
        position += STEP * velocity
        lands = (before[1] > 0) & (position[1] <= 0)
        fraction = before[1, lands] / (before[1, lands] - position[1, lands])
        distance[lands] = before[0, lands] + fraction * STEP * velocity[0, lands]
    return distance


def main(steps=200):
    """The root mean square miss, in metres, before and after training."""
    torch.manual_seed(0)
    simulator = xp.to_torch(landing)
    network = torch.nn.Sequential(
        torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2), torch.nn.Sigmoid()
    )
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    targets, misses = torch.linspace(3, 12, 32), []
    for step in range(steps):
        throws = network((targets[:, None] - 7.5) / 4.5)
        loss = torch.mean((simulator(20 * throws[:, 0], torch.pi / 2 * throws[:, 1]) - targets) ** 2)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        misses.append(loss.item() ** 0.5)
        if step % 50 == 0 or step == steps - 1:
            print(f"step {step:3}: misses by {misses[-1]:.2f} m")
    return misses[0], misses[-1]


if __name__ == "__main__":
    main()
