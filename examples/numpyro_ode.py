"""Samples the rates of an epidemic with NumPyro's NUTS. The model is an ODE that SciPy solves."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy.integrate import solve_ivp

import dualarray as xp

DAYS = np.arange(1.0, 31.0, 2.0)
TRUTH, NOISE = np.array([0.6, 0.2]), 0.01


def infected(rates):
    """The share of people who are ill on each of the days. This is plain NumPy and SciPy."""
    spread, recovery = rates

    def change(t, state):
        healthy, ill = state
        return [-spread * healthy * ill, spread * healthy * ill - recovery * ill]

    return solve_ivp(change, (0, DAYS[-1]), [0.99, 0.01], t_eval=DAYS, rtol=1e-6, atol=1e-9).y[1]


def main(warmup=150, samples=200):
    """The posterior draws of the two rates."""
    numpyro.enable_x64()
    simulator = xp.to_jax(xp.jit(infected))

    def model(observed):
        # The prior is bounded, or the first wild proposals would make the ODE stiff.
        rates = numpyro.sample("rates", dist.Uniform(np.array([0.1, 0.05]), np.array([1.2, 0.4])))
        numpyro.sample("ill", dist.Normal(simulator(rates), NOISE), obs=observed)

    observed = infected(TRUTH) + np.random.default_rng(0).normal(0, NOISE, len(DAYS))
    sampler = NUTS(model, init_strategy=init_to_median, step_size=0.01, dense_mass=True, max_tree_depth=4)
    chain = MCMC(sampler, num_warmup=warmup, num_samples=samples, progress_bar=False)
    chain.run(jax.random.key(0), observed)
    chain.print_summary()
    print("true rates:", TRUTH)
    return np.asarray(chain.get_samples()["rates"])


if __name__ == "__main__":
    main()
