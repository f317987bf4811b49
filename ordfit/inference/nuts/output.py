"""From the chains' CSV files to draws in the user's units."""

import errno
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ordfit.arrays import Floats, chunks
from ordfit.inference.nuts.draws import STATISTICS, Posterior, Tuning
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.group_terms import SampledTerm, recoded
from ordfit.likelihood.blocks import SIMPLEXES
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.values import GroupParameters, Parameters
from ordfit.model.spec import SmoothCurve

_NUMBERS_AT_ONCE = 500_000
_FEWEST_LINES = 16
_DISTANT_ORIGIN = 100.0  # in SDs of the column: single precision keeps five digits up to here


class Output:
    """Gathers the chains. Random effects go straight into their final place, a few draws at a time."""

    def __init__(self, density: PosteriorDensity, tuning: Tuning) -> None:
        self._density, self._tuning = density, tuning
        terms, draws = density.terms, tuning.chains * tuning.draws
        self._widths = [len(STATISTICS), density.layout.size]
        self._widths += [term.random.size for term in terms] + [term.random.pairs for term in terms]
        self._main = np.empty((draws, sum(self._widths)))
        self._effects = [
            np.empty((term.random.levels, term.random.size, draws), _precision(term)) for term in terms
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
                    if self._density.is_rescaled(term):
                        working *= self._user_scale(draws)
                    effects[..., draws] = term.to_user @ working if term.random.pairs else working
        if done < end:  # CmdStan does not notice a failed write
            raise OSError(errno.ENOSPC, "A chain's draws were cut short, as when the scratch disk is full")

    def working_draws(self) -> Floats:
        """(draws, theta and then the log SDs), in working coordinates."""
        _, theta, *covariances = self._parts()
        return np.hstack([theta, *(np.log(sds) for sds in covariances[: len(self._density.terms)])])

    def posterior(self) -> Posterior:
        density, terms = self._density, self._density.terms
        statistics, theta, *covariances = self._parts()
        parts = [density.prior.log_densities(theta[some]) for some in chunks(*theta.shape)]
        groups, log_priors = {}, {kind: np.concatenate([one[kind] for one in parts]) for kind in parts[0]}
        for steps in (steps for steps in density.monotonic if (steps.concentrations != 1).any()):
            log_priors[SIMPLEXES.kind] = log_priors.get(SIMPLEXES.kind, 0) + steps.log_densities(theta)
        scale = self._user_scale(slice(None))[:, None]
        parameters = self._in_user_units(theta, scale)
        for position, term in enumerate(terms):
            sds, cor = covariances[position], np.tile(np.eye(term.random.size), (len(theta), 1, 1))
            sds = sds * scale if density.is_rescaled(term) else sds
            if term.random.pairs:
                below, above = np.tril_indices(term.random.size, -1)
                cor[:, below, above] = cor[:, above, below] = covariances[len(terms) + position]
            if term.curve is None:
                groups[term.index] = GroupParameters(
                    *recoded(term.to_user, sds, cor), self._effects[position]
                )
            else:
                parameters = _with_smooth(parameters, term.curve, self._effects[position][:, 0].T, sds[:, 0])
            for kind, values in term.prior.log_densities(sds, cor).items():
                log_priors[kind] = log_priors.get(kind, 0) + values
        by_chain = statistics.T.reshape(len(STATISTICS), self._tuning.chains, -1)
        return Posterior(
            replace(parameters, groups=tuple(groups[index] for index in range(len(groups)))),
            self._tuning,
            dict(zip(STATISTICS, by_chain, strict=True)),
            density.ordering.boundary_share(theta),
            log_priors,
        )

    def _user_scale(self, draws: slice) -> Floats:
        """(draws,)."""
        return np.exp(self._parts()[1][draws] @ self._density.log_user_scale)

    def _in_user_units(self, theta: Floats, scale: Floats) -> Parameters:
        """A few draws at a time, since each step makes a copy."""
        density, parts = self._density, []
        for some in chunks(*theta.shape):
            rescaled = theta[some].copy()
            rescaled[:, density.layout.all_but_disc] *= scale[some]
            parts.append(density.scaling.undo(unpack(density.structure, rescaled, density.cells.predictors)))
        blocks = zip(*((one.thresholds, one.b, one.b_cs, one.b_disc) for one in parts), strict=True)
        thresholds, b, b_cs, b_disc = map(np.concatenate, blocks)
        return Parameters(thresholds, b, b_cs, b_disc)

    def _parts(self) -> list[Floats]:
        """The sampler's statistics, theta, each term's SDs and each term's correlations."""
        return np.split(self._main, np.cumsum(self._widths)[:-1], axis=1)


def _with_smooth(parameters: Parameters, curve: SmoothCurve, coefficients: Floats, sd: Floats) -> Parameters:
    """With its penalised coefficients among the slopes. Its columns are a run, and earlier ones are in."""
    before, after = np.split(getattr(parameters, curve.block.kind), [curve.columns[0]], axis=1)
    slopes: dict[str, Any] = {curve.block.kind: np.hstack([before, coefficients, after])}
    return replace(parameters, **slopes, smooth_sds=(*parameters.smooth_sds, sd))


def _precision(term: SampledTerm) -> type[np.floating]:
    """Far from its columns' origin a level's effects are large and all but cancel, so need more digits."""
    sizes = term.random.column_sizes
    growth = np.abs(term.to_user) * sizes[:, None] / sizes
    return np.float64 if growth.max() > _DISTANT_ORIGIN else np.float32
