"""A fit's uncertainty, from posterior draws or from a covariance matrix, behind one interface.

To estimate any function of the parameters, evaluate it at `parameters()` or `at_rows()`, and pass the values
to `estimates()`. Array shapes call the last axis "draws" even where it holds the delta method's steps.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ordfit.analysis import disc_centring, intervals
from ordfit.analysis.intervals import Estimates
from ordfit.arrays import Floats, Ints, chunks, keep_freed_memory
from ordfit.inference.mixed.draws import SWEEPS, metropolis_effects
from ordfit.likelihood.probabilities import MOST_DRAWS
from ordfit.likelihood.threshold_sets import cut_of_threshold
from ordfit.likelihood.values import UNSEEN, GroupParameters, Parameters, Predictors
from ordfit.model.parameters import flatten, unflatten
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit

FEWEST_DRAWS = 200
_AFFORDABLE = 200_000_000  # probabilities, which take a second or two
_NORMAL_DRAWS = 4000  # as many as the sampler makes by default
_DRAWS_PER_COEFFICIENT = 10  # with fewer, their covariance is too noisy to invert
_FEWEST_EFFECT_DRAWS = 20  # given the data, under maximum likelihood
_SWEEP_COST = 4  # of one cell at one draw in a Metropolis sweep, in probabilities
_READ_EFFECTS = 2**22  # draws of random effects, at once
_HELD_EFFECTS = 2**25  # a term with more is read as it is needed, and not kept


def affordable_draws(work_per_draw: int) -> int:
    return min(max(_AFFORDABLE // max(work_per_draw, 1), FEWEST_DRAWS), MOST_DRAWS)


def uncertainty_of(
    fit: StoredFit, most_draws: int | None = None, centred: bool = True, known_levels: bool = True
) -> "Uncertainty":
    """`centred` measures the predictors from their means, which changes η but no probability.

    With x near 10⁹, η would otherwise differ by 10⁸ between draws, and round the delta method's steps away.
    A caller whose rows name no level of any group says so by `known_levels`, which saves steps.
    """
    keep_freed_memory()
    settings = fit, fit.draws, most_draws or MOST_DRAWS, centred
    root = fit.covariance_root
    if root is None:
        return PosteriorDraws(*settings)
    if not fit.model.groups:
        return NormalApproximation(*settings, root)
    columns = fit.effect_roots(0, np.zeros(0, np.int64)).shape[-1] if known_levels else root.shape[1]
    return MixedApproximation(*settings, root, columns)


def criterion_of(fit: StoredFit) -> Literal["elpd", "aic"]:
    """The measure of predictive accuracy that this kind of uncertainty gives."""
    return "elpd" if fit.covariance_root is None else "aic"


@dataclass(frozen=True)
class Uncertainty(ABC):
    fit: StoredFit
    stored_draws: Floats  # read beforehand: in Python 3.11 a cached property's lock is shared by all fits
    most_draws: int
    is_centred: bool

    has_prior: ClassVar[bool]
    takes_differences: ClassVar[bool]  # so it needs every digit of a value, and each probability's complement

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def size(self) -> int:
        """The length of the draws axis."""
        return len(self._parameters)

    @property
    def draws(self) -> int | None:
        """The posterior draws in use, if any."""
        return self.size if self.has_prior else None

    @property
    def df(self) -> float:
        """The degrees of freedom of its tests and intervals."""
        return self.model.design_df

    def parameters(self) -> Parameters:
        """With every level's random effects. Evaluate them at rows that have been through `centre`."""
        return self._with_effects([np.arange(len(group.levels)) for group in self.model.groups])

    def without_effects(self) -> Parameters:
        """As `parameters`, with no level's random effects."""
        return self._parameters

    def at_rows(self, predictors: Predictors) -> tuple[Parameters, Predictors]:
        """The parameters with only the random effects that these rows need, and the rows to match."""
        needed = [np.unique(term.level[term.level != UNSEEN]) for term in predictors.groups]
        groups = tuple(
            replace(term, level=np.where(term.level == UNSEEN, UNSEEN, levels.searchsorted(term.level)))
            for term, levels in zip(predictors.groups, needed, strict=True)
        )
        return self._with_effects(needed), self.centre(replace(predictors, groups=groups))

    def centre(self, predictors: Predictors) -> Predictors:
        if not self.is_centred:
            return predictors
        x, cs = self._means
        offset = predictors.offset - self._mean_threshold
        return replace(predictors, x=predictors.x - x, cs=predictors.cs - cs, offset=offset)

    @abstractmethod
    def point_estimate(self, values: Floats) -> Floats:
        """Along the draws axis."""

    @abstractmethod
    def estimates(self, values: Floats, complements: Floats | None = None) -> Estimates:
        """Along the draws axis. With `complements`, 1 − values, an interval stays inside (0, 1)."""

    @property
    def simulations(self) -> int:
        """The length of the last axis of `count_below`."""
        return self.size

    def count_below(self, values: Floats, limit: float) -> Ints:
        """(rows, simulations), from (entries, rows, draws): how many entries are below the limit.

        That has no derivative, so it is simulated. What follows from it goes to `discrete_estimates`.
        """
        return np.count_nonzero(values < limit, axis=0)

    def discrete_estimates(self, simulated: Floats) -> Estimates:
        return intervals.from_discrete_draws(simulated, self.model.interval)

    @abstractmethod
    def fitted_parameters(self) -> Parameters:
        """The draws, or the estimate alone."""

    def with_effects_drawn(self, random: np.random.Generator) -> Parameters:
        """`fitted_parameters`, with draws of any random effects given the data, and not only their modes."""
        return self.fitted_parameters()

    @abstractmethod
    def random_parameters(self, random: np.random.Generator) -> Parameters:
        """Draws from which to replicate the data."""

    @abstractmethod
    def moments(self, indices: list[int]) -> tuple[Floats, Floats]:
        """Of some parameters on the scale of `disc_centring`: the mean, and L where LLᵀ is the covariance."""

    @abstractmethod
    def stated_moments(self, indices: list[int]) -> tuple[Floats, Floats]:
        """As `moments`, of the parameters as the result states them."""

    @abstractmethod
    def values_of(self, indices: list[int]) -> Floats:
        """(indices, draws): those parameters alone, from which to compute what `estimates` takes."""

    @abstractmethod
    def root_of(self, values: Floats) -> Floats:
        """L where LLᵀ is the covariance of the rows of `values`, which is (rows, draws)."""

    def can_invert_covariance(self, coefficients: int) -> bool:
        return True

    @cached_property
    def _parameters(self) -> Parameters:
        """Without random effects."""
        return self._at_draws(self.stored_draws[self._chosen])

    @cached_property
    def _chosen(self) -> slice | Ints:
        """Evenly spaced, so that every chain has its share."""
        total, count = len(self.stored_draws), self.most_draws
        return slice(None) if count >= total else (2 * np.arange(count) + 1) * total // (2 * count)

    @cached_property
    def _mean_threshold(self) -> float:
        """Centring takes this off the thresholds and the offset: it is far from zero if an offset is."""
        first = self._centred(self.stored_draws[self._chosen][:1], 0)
        return float(unflatten(self.model, first).thresholds.mean())

    @cached_property
    def _means(self) -> list[Floats]:
        return [np.array([column.mean for column in columns]) for columns in (self.model.b, self.model.b_cs)]

    def _at_draws(self, draws: Floats) -> Parameters:
        """In Fortran's order each block is contiguous. Otherwise every product with one would copy it."""
        return unflatten(self.model, np.asfortranarray(self._centred(draws, self._mean_threshold)))

    def _centred(self, draws: Floats, shift: float) -> Floats:
        """The same model for the rows that `centre` gives, with `shift` taken off its thresholds."""
        if not self.is_centred:
            return draws
        parameters, (x, cs) = unflatten(self.model, draws), self._means
        at_means = (parameters.b @ x)[:, None] + (cs @ parameters.b_cs)[
            :, cut_of_threshold(self.model.structure)
        ]
        return flatten(self.model, replace(parameters, thresholds=parameters.thresholds - at_means - shift))

    def _with_effects(self, levels: list[Ints]) -> Parameters:
        terms = enumerate(self._parameters.groups)
        groups = tuple(replace(group, effects=self._effects(term, levels[term])) for term, group in terms)
        return replace(self._parameters, groups=groups)

    def _effects(self, term: int, levels: Ints) -> NDArray[np.floating]:
        """Thinned as they are read."""
        group = self.model.groups[term]
        values_each = len(group.columns) * len(self.stored_draws)
        keep = len(group.levels) * values_each <= _HELD_EFFECTS
        pieces = [
            np.ascontiguousarray(self.fit.effects(term, levels[some], keep=keep)[..., self._chosen])
            for some in chunks(len(levels), values_each, _READ_EFFECTS)
        ]
        return np.concatenate(pieces) if pieces else self._parameters.groups[term].effects


class PosteriorDraws(Uncertainty):
    """Estimates are posterior means, and intervals are credible intervals."""

    has_prior, takes_differences = True, False

    def point_estimate(self, values: Floats) -> Floats:
        return values.mean(axis=-1)

    def estimates(self, values: Floats, complements: Floats | None = None) -> Estimates:
        return intervals.from_draws(values, self.model.interval)

    def fitted_parameters(self) -> Parameters:
        return self.parameters()

    def random_parameters(self, random: np.random.Generator) -> Parameters:
        return self.parameters()

    def moments(self, indices: list[int]) -> tuple[Floats, Floats]:
        draws = self._disc_centred[:, indices]
        mean = draws.mean(axis=0)
        return mean, (draws - mean).T / np.sqrt(len(draws))

    def stated_moments(self, indices: list[int]) -> tuple[Floats, Floats]:
        values = self.values_of(indices)
        return values.mean(axis=1), self.root_of(values)

    def values_of(self, indices: list[int]) -> Floats:
        return self.stored_draws[:, indices].T

    def root_of(self, values: Floats) -> Floats:
        return (values - values.mean(axis=-1, keepdims=True)) / np.sqrt(values.shape[-1] - 1)

    def can_invert_covariance(self, coefficients: int) -> bool:
        return len(self.stored_draws) >= _DRAWS_PER_COEFFICIENT * coefficients

    @cached_property
    def _disc_centred(self) -> Floats:
        return disc_centring.centre_draws(self.model, self.stored_draws)


@dataclass(frozen=True)
class NormalApproximation(Uncertainty):
    """Of a maximum-likelihood estimate. Standard errors and confidence intervals are by the delta method."""

    root: Floats  # see `StoredFit.covariance_root`

    has_prior, takes_differences = False, True

    def point_estimate(self, values: Floats) -> Floats:
        return values[..., 0]

    def estimates(self, values: Floats, complements: Floats | None = None) -> Estimates:
        if complements is None:
            return intervals.by_delta(values, self.model.interval, self.df)
        return intervals.probability_by_delta(values, complements, self.model.interval, self.df)

    @property
    def simulations(self) -> int:
        return 1 + _NORMAL_DRAWS

    def count_below(self, values: Floats, limit: float) -> Ints:
        """At the estimate, then at draws from the normal distribution that the delta method gives.

        By the Cauchy–Schwarz inequality no draw takes a distant entry across the limit, so it needs none.
        """
        slopes, gaps = intervals.slopes(values), limit - values[..., 0]
        is_near = np.abs(gaps) <= np.linalg.norm(slopes, axis=-1) * self._longest_noise
        counts = np.count_nonzero(~is_near & (gaps > 0), axis=0)[:, None].repeat(self.simulations, axis=1)
        is_below = slopes[is_near] @ self._noise[: slopes.shape[-1]] < gaps[is_near][:, None]
        for row, own in zip(np.nonzero(is_near)[1], is_below, strict=True):
            counts[row] += own
        return counts

    def discrete_estimates(self, simulated: Floats) -> Estimates:
        estimate, drawn = simulated[..., 0], super().discrete_estimates(simulated[..., 1:])
        return Estimates(
            estimate, drawn.se, np.minimum(drawn.lower, estimate), np.maximum(drawn.upper, estimate)
        )

    @cached_property
    def _noise(self) -> Floats:
        """Zeros, then antithetic pairs. Every call has the same, so an answer repeats."""
        random = np.random.default_rng(0)
        noise = random.standard_normal((self._steps_root.shape[1], _NORMAL_DRAWS // 2))
        if math.isfinite(self.df):  # multivariate t
            noise /= np.sqrt(random.chisquare(self.df, noise.shape[1]) / self.df)
        return np.hstack([np.zeros((len(noise), 1)), noise, -noise])

    @cached_property
    def _longest_noise(self) -> float:
        return float(np.linalg.norm(self._noise, axis=0).max())

    def fitted_parameters(self) -> Parameters:
        return self.parameters()[:1]

    def random_parameters(self, random: np.random.Generator) -> Parameters:
        return self._drawn(random.standard_normal((min(self.most_draws, _NORMAL_DRAWS), self.root.shape[1])))

    def _drawn(self, noise: Floats) -> Parameters:
        """From standard normal `noise` (draws, columns of the root). Without random effects."""
        estimate, root = self._disc_centred
        draws = disc_centring.uncentre_draws(self.model, estimate + noise @ root.T)
        return self._at_draws(draws)

    def moments(self, indices: list[int]) -> tuple[Floats, Floats]:
        estimate, root = self._disc_centred
        return estimate[indices], root[indices]

    def stated_moments(self, indices: list[int]) -> tuple[Floats, Floats]:
        return self.stored_draws[0, indices], self.root[indices]

    def values_of(self, indices: list[int]) -> Floats:
        return intervals.delta_steps(*self.stated_moments(indices)).T

    def root_of(self, values: Floats) -> Floats:
        return intervals.slopes(values)

    @cached_property
    def _disc_centred(self) -> tuple[Floats, Floats]:
        return disc_centring.centre_normal(self.model, self.stored_draws[0], self.root)

    @property
    def _steps_root(self) -> Floats:
        """The delta method steps along each of its columns."""
        return self.root

    @cached_property
    def _parameters(self) -> Parameters:
        [estimate] = self._centred(self.stored_draws, self._mean_threshold)
        root = self._centred(self._steps_root.T, 0).T
        return unflatten(self.model, intervals.delta_steps(estimate, root))


@dataclass(frozen=True)
class MixedApproximation(NormalApproximation):
    """Of a maximum-likelihood estimate with group terms, whose effects are uncertain too."""

    columns: int  # of `StoredFit.effect_roots`, that the delta method steps along

    def fitted_parameters(self) -> Parameters:
        estimate = self._parameters[:1]
        every = (np.arange(len(group.levels)) for group in self.model.groups)
        modes = (self.fit.effects(term, levels) for term, levels in enumerate(every))
        groups = (replace(group, effects=own) for group, own in zip(estimate.groups, modes, strict=True))
        return replace(estimate, groups=tuple(groups))

    def with_effects_drawn(self, random: np.random.Generator) -> Parameters:
        return self._with_drawn_effects(np.zeros((self._distinct_draws, self.root.shape[1])), random)

    def random_parameters(self, random: np.random.Generator) -> Parameters:
        noise = random.standard_normal((self._distinct_draws, self.root.shape[1]))
        repeated = np.arange(min(self.most_draws, _NORMAL_DRAWS)) % len(noise)
        return self._with_drawn_effects(noise, random)[repeated]

    @property
    def _distinct_draws(self) -> int:
        affordable = _AFFORDABLE // (
            _SWEEP_COST * SWEEPS * len(self.fit.design.cells) * len(self.model.groups)
        )
        return min(self.most_draws, _NORMAL_DRAWS, max(affordable, _FEWEST_EFFECT_DRAWS))

    def _with_drawn_effects(self, noise: Floats, random: np.random.Generator) -> Parameters:
        """The SDs and correlations stay at their estimates, but for the scale that `disc` gives them."""
        drawn, estimate, own = self._drawn(noise), self.fitted_parameters(), noise.shape[1]
        log_scale = (estimate.b_disc - drawn.b_disc) @ np.array([column.mean for column in self.model.b_disc])
        groups, conditional = [], []
        for term, group in enumerate(estimate.groups):
            root = self.fit.effect_roots(term, np.arange(len(group.effects)), keep=False)
            conditional.append(root[..., own:].astype(np.float64))
            if not term:
                noise = np.hstack([noise, random.standard_normal((len(noise), root.shape[-1] - own))])
            growth = log_scale * (self.model.groups[term].target == "location")
            effects = (group.effects * (1 - growth) + np.tensordot(root, noise.T, 1)) * np.exp(growth)
            cor, scale = np.repeat(group.cor, len(noise), axis=0), np.exp(growth)[:, None]
            loadings = self.fit.loadings(term)[0] * scale[..., None]
            groups.append(GroupParameters(group.sd * scale, cor, effects, loadings))
        cells = self.fit.design.cells
        cells = replace(cells, predictors=self.centre(cells.predictors))
        start = replace(drawn, groups=tuple(groups))
        return metropolis_effects(self.model.structure, cells, start, conditional, random)

    @property
    def _steps_root(self) -> Floats:
        return np.pad(self.root, [(0, 0), (0, self.columns - self.root.shape[1])])

    @cached_property
    def _parameters(self) -> Parameters:
        """Steps in SDs and correlations would be far from linear where a slope's origin is distant."""
        stepped, groups = super()._parameters, []
        for term, group in enumerate(stepped.groups):
            own = self.fit.loadings(term)
            flat = np.pad(own.reshape(len(own), -1), [(0, 1 + self.columns - len(own)), (0, 0)])
            steps = intervals.delta_steps(flat[0], flat[1:].T)
            groups.append(replace(group, loadings=steps.reshape(-1, *own.shape[1:])))
        return replace(stepped, groups=tuple(groups))

    def _effects(self, term: int, levels: Ints) -> NDArray[np.floating]:
        group = self.model.groups[term]
        if not len(levels):
            return self._parameters.groups[term].effects
        keep = len(group.levels) * len(group.columns) * self.columns <= _HELD_EFFECTS
        modes, root = self.fit.effects(term, levels), self.fit.effect_roots(term, levels, keep=keep)
        rows = root.reshape(modes.size, -1)[:, : self.columns].astype(np.float64)
        steps = intervals.delta_steps(modes.ravel().astype(np.float64), rows)
        return steps.T.reshape(*modes.shape[:2], -1)
