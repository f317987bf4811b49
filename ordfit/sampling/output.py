"""From the chains' CSV files to draws in the user's units."""

import errno
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from ordfit.sampling.target import Target
from ordfit.stats.arrays import Floats, GroupParameters
from ordfit.stats.coordinates import unpack
from ordfit.stats.posterior import STATISTICS, Posterior, Tuning

_NUMBERS_AT_ONCE = 500_000
_BOUNDARY_DRAWS = 1000
_NEAR = 0.25  # a gap this many of its posterior SDs wide, or less, is at the boundary


class Output:
    """Gathers the chains. Group effects go straight into their final place, a few draws at a time."""

    def __init__(self, target: Target, tuning: Tuning) -> None:
        self._target, self._tuning = target, tuning
        terms, draws = target.terms, tuning.chains * tuning.draws
        self._widths = [len(STATISTICS), target.layout.size]
        self._widths += [term.size for term in terms] + [term.pairs for term in terms]
        self._main = np.empty((draws, sum(self._widths)))
        self._effects = [np.empty((term.rows.levels, term.size, draws), np.float32) for term in terms]

    def read(self, chain: int, path: Path) -> None:
        width = self._main.shape[1]
        done, end = chain * self._tuning.draws, (chain + 1) * self._tuning.draws
        with path.open(encoding="ascii") as file:
            lines = (line for line in file if line[0] != "#" and line[-1] == "\n")
            names = next(lines, "theta.1").split(",")
            first = names.index("theta.1")  # then come the SDs, the correlations and the effects
            wanted = width - len(STATISTICS) + self._target.effects
            columns = [*range(len(STATISTICS)), *range(first, first + wanted)]
            while batch := list(islice(lines, max(16, _NUMBERS_AT_ONCE // len(names)))):
                values = np.loadtxt(batch, delimiter=",", usecols=columns, ndmin=2)
                draws = slice(done, done := done + len(values))
                self._main[draws] = values[:, :width]
                for term, effects in zip(self._target.terms, self._effects, strict=True):
                    effects[..., draws] = (
                        values[:, width:][:, term.effects].reshape(len(values), term.size, -1).T
                    )
        if done < end:  # CmdStan does not notice a failed write
            raise OSError(errno.ENOSPC, "A chain's draws were cut short, as when the scratch disk is full")

    def posterior(self) -> Posterior:
        target, terms = self._target, self._target.terms
        statistics, theta, *spreads = np.split(self._main, np.cumsum(self._widths)[:-1], axis=1)
        groups = {}
        for position, term in enumerate(terms):
            cor = np.tile(np.eye(term.size), (len(theta), 1, 1))
            if term.pairs:
                below, above = np.tril_indices(term.size, -1)
                cor[:, below, above] = cor[:, above, below] = spreads[len(terms) + position]
            groups[term.index] = GroupParameters(spreads[position], cor, self._effects[position])
        parameters = target.scaling.undo(unpack(target.structure, theta, target.cells.predictors))
        return Posterior(
            replace(parameters, groups=tuple(groups[index] for index in range(len(terms)))),
            self._tuning,
            dict(
                zip(STATISTICS, statistics.T.reshape(len(STATISTICS), self._tuning.chains, -1), strict=True)
            ),
            _boundary_share(target, theta),
        )


def _boundary_share(target: Target, theta: Floats) -> float:
    """The largest share of draws that nearly close one gap, at the corner where it is narrowest."""
    if target.corners.shape[1] == 1:
        return 0.0
    shares = [0.0]
    for gap in target.gaps:
        terms = theta[:: max(1, len(theta) // _BOUNDARY_DRAWS)] @ gap.T
        narrowest = np.array([(target.corners @ draw).min() for draw in terms])
        shares.append(float(np.mean(narrowest < _NEAR * narrowest.std())))
    return max(shares)
