"""Seeded draws, on which `tests/reference/diagnostics.R` has R's `posterior` and `loo` give their answers.

`RandomState` is used because NumPy promises never to change its streams.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import signal, special

SHAPES = {"usual": (4, 1000), "odd": (3, 333), "one-chain": (1, 500), "short": (2, 20), "long": (2, 5000)}


def chains(name):
    """(kinds of chain, chains, draws)."""
    shape = SHAPES[name]
    random = np.random.RandomState(1)
    chain = np.arange(shape[0])[:, None]

    def autoregressive(rho):
        return signal.lfilter([1], [1, -rho], random.normal(size=shape))

    def repeating(share):
        moves = np.maximum.accumulate(np.arange(shape[1]) * (random.uniform(size=shape) > share), axis=1)
        return np.take_along_axis(random.normal(size=shape), moves, axis=1)

    return np.array(
        [
            *(autoregressive(rho) for rho in (0, -0.3, -0.8, 0.5, 0.8, 0.9, 0.99)),
            random.standard_cauchy(size=shape),
            np.exp(2 * autoregressive(0.4)),
            autoregressive(0.2) + chain,  # chains that disagree on the location
            autoregressive(0.2) * (1 + 3 * chain),  # and on the scale alone
            autoregressive(0.2) + np.linspace(0, 3, shape[1]),  # a trend, which only splitting shows
            repeating(0.05),
            repeating(0.7),
            random.poisson(6, size=shape),
            1e6 + autoregressive(0.3),
        ]
    )


def log_likelihoods(name):
    """(observations, draws): from tails that are bounded to tails beyond the range of a double."""
    draws = np.prod(SHAPES[name])
    random = np.random.RandomState(2)
    rows = [
        log_cdf(mean + sd * random.normal(size=draws))
        for log_cdf in (special.log_expit, special.log_ndtr)
        for mean in (-40, -3, 0, 2)
        for sd in (0.01, 0.3, 1, 3)
    ]
    rows += [-random.exponential(k, size=draws) for k in (0.3, 0.7, 1.2, 5)]  # Pareto ratios of that k
    rows += [np.log(random.uniform(0.2, 0.4, size=draws)), np.repeat(rows[6][: draws // 2 + 1], 2)[:draws]]
    return np.array(rows)


if __name__ == "__main__":
    for name in SHAPES:
        draws = chains(name)
        np.savetxt(Path(sys.argv[1], f"{name}.chains"), draws.reshape(len(draws), -1))
        np.savetxt(Path(sys.argv[1], f"{name}.loglik"), log_likelihoods(name))
