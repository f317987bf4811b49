"""From the chains' CSV files to draws in the user's units."""

import errno
from itertools import islice
from pathlib import Path

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import STATISTICS, Posterior, Tuning
from ordfit.inference.posterior.user_units import TermDraws, effect_precision, posterior_of, user_effects

_NUMBERS_AT_ONCE = 500_000
_FEWEST_LINES = 16


class Output:
    """Gathers the chains. Random effects go straight into their final place, a few draws at a time."""

    def __init__(self, density: PosteriorDensity, tuning: Tuning) -> None:
        self._density, self._tuning = density, tuning
        terms, draws = density.terms, tuning.chains * tuning.draws
        self._widths = [len(STATISTICS), density.layout.size]
        self._widths += [term.random.size for term in terms] + [term.random.pairs for term in terms]
        self._main = np.empty((draws, sum(self._widths)))
        self._effects = [
            np.empty((term.random.levels, term.random.size, draws), effect_precision(term)) for term in terms
        ]

    def read(self, chain: int, path: Path) -> None:
        width = self._main.shape[1]
        done, end = chain * self._tuning.draws, (chain + 1) * self._tuning.draws
        with path.open(encoding="ascii") as file:
            lines = (line for line in file if line[0] != "#" and line[-1] == "\n")
            names = next(lines, "theta.1").split(",")
            first = names.index("theta.1")  # then come the SDs, the correlations and the effects
            wanted = width - len(STATISTICS) + self._density.effects
            columns = [*range(len(STATISTICS)), *range(first, first + wanted)]
            while batch := list(islice(lines, max(_FEWEST_LINES, _NUMBERS_AT_ONCE // len(names)))):
                values = np.loadtxt(batch, delimiter=",", usecols=columns, ndmin=2)
                draws = slice(done, done := done + len(values))
                self._main[draws] = values[:, :width]
                for term, effects in zip(self._density.terms, self._effects, strict=True):
                    own = values[:, width:][:, term.random.effects]
                    working = own.reshape(len(values), term.random.size, -1).T
                    effects[..., draws] = user_effects(self._density, term, self._parts()[1][draws], working)
        if done < end:  # CmdStan does not notice a failed write
            raise OSError(errno.ENOSPC, "A chain's draws were cut short, as when the scratch disk is full")

    def working_draws(self) -> Floats:
        """(draws, theta and then the log SDs), in working coordinates."""
        _, theta, *covariances = self._parts()
        return np.hstack([theta, *(np.log(sds) for sds in covariances[: len(self._density.terms)])])

    def posterior(self) -> Posterior:
        statistics, theta, *covariances = self._parts()
        terms = len(self._effects)
        term_draws = list(map(TermDraws, covariances[:terms], covariances[terms:], self._effects))
        by_chain = statistics.T.reshape(len(STATISTICS), self._tuning.chains, -1)
        named = dict(zip(STATISTICS, by_chain, strict=True))
        return posterior_of(self._density, theta, term_draws, self._tuning, named)

    def _parts(self) -> list[Floats]:
        """The sampler's statistics, theta, each term's SDs and each term's correlations."""
        return np.split(self._main, np.cumsum(self._widths)[:-1], axis=1)
