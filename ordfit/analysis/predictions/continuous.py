"""The scales that read every value of a continuous response: `exceedance`, `mean` and `quantile`.

The model cannot be evaluated at two steps for each of 100,000 thresholds. So here each answer's gradient is
worked out, `Continuum` turns it into slopes along the root of the covariance, and the values at the delta
method's steps follow from those. Whatever combines and summarises them need not know the difference.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse, special

from ordfit.analysis.intervals import at_steps
from ordfit.analysis.predictions.evaluation import Summarise
from ordfit.analysis.predictions.mixtures import Cdf, Distributions, Mixture, Panels
from ordfit.analysis.predictions.scales import MEDIAN, TIE, Parts, Scaler
from ordfit.arrays import Answer, Floats, Ints, Map, chunks
from ordfit.families import family_of
from ordfit.families.links import Link
from ordfit.inference.ml.continuum import Continuum
from ordfit.likelihood.probabilities import Predicted
from ordfit.likelihood.values import Predictors

SCALES = ("exceedance", "mean", "quantile")

_SKETCH_COLUMNS = 256  # into which the root's are folded at random, to simulate several quantiles together
MOST_NODES = 2500  # whose covariance is formed, to serve many rows' means
_SOLVED_VALUES = 2**21  # thresholds × right-hand sides at once


@dataclass(frozen=True)
class ContinuousScaler(Scaler):
    """Exceedances can be combined only at one threshold, since the last step of each is that threshold's own.

    Rows that are `separate` will never be combined, so each may have steps of its own, which is far quicker.
    """

    separate: int = 0  # how many such rows are to come
    _mean_roots: dict[int, tuple[Floats, Floats]] = field(default_factory=dict, compare=False)

    @cached_property
    def scores(self) -> Floats:
        return self._continuum.values

    @cached_property
    def values_per_row(self) -> int:
        parameters, listed = self._continuum.loadings.shape
        if self.scale == "exceedance":
            return len(self.places) * (3 + 2 * listed)
        if self.scale == "quantile":
            return len(self.probs or MEDIAN) * self.uncertainty.simulations
        nodes = len(self._distributions.panels(np.ones(1)).nodes)
        return nodes if self._shares_nodes(nodes) else 1 + 2 * parameters

    @np.errstate(all="ignore")
    def at_rows(self, predictors: Predictors) -> Predicted:
        continuum, distributions = self._continuum, self._distributions
        listed = distributions.at(continuum.thresholds[continuum.listed, None], predictors).lower
        if self.scale == "exceedance":
            cdf = distributions.at(continuum.thresholds[self.places, None], predictors)
            return _predicted(listed, *self._exceedances(cdf))
        if self.scale == "quantile":
            return _predicted(listed, self._quantiles_of_rows(predictors))
        panels = distributions.panels(continuum.eta_and_d(predictors)[1])
        if self._shares_nodes(len(panels.nodes)):
            return _predicted(listed, *self._separate_means(predictors, panels))
        means = [
            self._mean(self.mixture([(predictors[row : row + 1], np.ones(1))]))
            for row in range(len(predictors))
        ]
        return _predicted(listed, *np.concatenate(means, axis=-2))

    @np.errstate(all="ignore")
    def averaged(self, parts: Parts, parallel_map: Map = map) -> Predicted:
        mixture = self.mixture(parts)
        listed = mixture.lower[self._continuum.listed, None]
        if self.scale == "exceedance":
            return _predicted(listed, *self._exceedances(mixture.at(self.places)))
        if self.scale == "quantile":
            return _predicted(listed, self._quantiles_of_mixture(mixture))
        return _predicted(listed, *self._mean(mixture))

    def summarise_rows(
        self, predictors: Predictors, summarise: Summarise[Answer], parallel_map: Map = map
    ) -> list[Answer]:
        parts = [np.arange(some.start, some.stop) for some in chunks(len(predictors), self.values_per_row)]
        return list(parallel_map(lambda rows: summarise(rows, self.at_rows(predictors[rows])), parts))

    def mixture(self, parts: Parts) -> Mixture:
        return self._distributions.mixture(parts)

    def wins(self, own: Mixture, other: Mixture) -> Floats:
        """P(own > other) + ½ P(own = other) at the steps, for independent responses."""
        own_shares, other_shares = (np.diff(np.r_[0, side.lower, 1]) for side in (own, other))
        value = other_shares @ (np.r_[own.upper, 0] + own_shares / 2)
        own_factors, other_factors = ((shares[:-1] + shares[1:]) / 2 for shares in (other_shares, own_shares))
        gradient = other.gradient(other_factors) - own.gradient(own_factors)
        return at_steps(value, self._continuum.along_root(gradient[None])[0])

    @cached_property
    def _continuum(self) -> Continuum:
        continuum = self.uncertainty.fit.continuum
        assert continuum is not None
        return continuum

    @cached_property
    def _link(self) -> Link:
        return family_of(self.uncertainty.model.structure).link

    @cached_property
    def _distributions(self) -> Distributions:
        return Distributions(self._continuum, self._link)

    @cached_property
    def _own_errors(self) -> Floats:
        return self._continuum.own_errors()

    def _slopes_at(self, places: Ints, cdf: Cdf) -> Floats:
        """Of `cdf.lower` along the listed columns of the root, and then along each threshold's own error."""
        loadings, density = self._continuum.loadings, cdf.density[..., None]
        listed = density * loadings[places] + cdf.by_slopes @ loadings[self._continuum.slopes]
        return np.concatenate([listed, density * self._own_errors[places, None]], axis=-1)

    def _exceedances(self, cdf: Cdf) -> tuple[Floats, Floats]:
        slopes = self._slopes_at(self.places[:, None], cdf)
        return at_steps(cdf.upper, -slopes), at_steps(cdf.lower, slopes)

    @cached_property
    def _rises(self) -> Floats:
        """From each value to the next, as shares of the way from the lowest to the highest."""
        return np.diff(self.scores) / np.ptp(self.scores)

    def _mean(self, mixture: Mixture) -> Floats:
        """That share of the way, and the rest of it: (2, 1, 1, steps)."""
        slopes = self._continuum.along_root(mixture.gradient(self._rises)[None])
        sides = self._rises @ np.array([mixture.upper, mixture.lower]).T
        return at_steps(sides, np.concatenate([-slopes, slopes]))[:, None, None]

    def _shares_nodes(self, nodes: int) -> bool:
        return nodes <= min(self.separate, MOST_NODES)

    def _separate_means(self, rows: Predictors, panels: Panels) -> tuple[Floats, Floats]:
        continuum, rises = self._continuum, self._rises @ panels.weights
        (eta, d), (x, z) = continuum.eta_and_d(rows), continuum.centred(rows)
        lower, upper, density, by_log_d = self._distributions.tails(panels.nodes, eta[:, None], d[:, None])
        by_slopes = np.hstack([-x * (density @ rises)[:, None], z * (by_log_d @ rises)[:, None]])
        loadings, covariance = self._mean_root(panels)
        listed = density @ loadings + by_slopes @ continuum.loadings[continuum.slopes]
        variance = np.vecdot(listed, listed) + np.vecdot(density @ covariance, density).clip(0)
        errors = np.sqrt(variance)[None, :, None]
        return at_steps((upper @ rises)[None], errors), at_steps((lower @ rises)[None], -errors)

    def _mean_root(self, panels: Panels) -> tuple[Floats, Floats]:
        """Of the thresholds' sums for each node: their loadings, and their covariance beyond those."""
        if id(panels) not in self._mean_roots:
            continuum, nodes = self._continuum, len(panels.nodes)
            sums = (sparse.diags_array(self._rises) @ panels.weights).T.tocsr()
            covariance = np.empty((nodes, nodes))
            for some in chunks(nodes, len(self._rises), _SOLVED_VALUES):
                covariance[:, some] = sums @ continuum.own_covariance_times(sums[some].toarray().T)
            self._mean_roots[id(panels)] = sums @ continuum.loadings[: len(self._rises)], covariance
        return self._mean_roots[id(panels)]

    @cached_property
    def _aims(self) -> Floats:
        """(probs, 1): the distance that the threshold above a quantile must reach."""
        return self._link.quantile(np.array(self.probs or MEDIAN))[:, None] - TIE

    def _quantiles_of_rows(self, rows: Predictors) -> Floats:
        thresholds, (eta, d) = self._continuum.thresholds, self._continuum.eta_and_d(rows)
        places = np.minimum(thresholds.searchsorted(eta + self._aims / d), len(thresholds) - 1)
        (x, z), margins = self._continuum.centred(rows), thresholds[places] - eta
        by_slopes = np.concatenate([np.broadcast_to(-x, (len(places), *x.shape)), margins[..., None] * z], -1)
        # These are the derivatives of the distance over d, which is on the thresholds' own scale.
        errors = self._simulated_errors(places, Cdf(margins, margins, np.ones(places.shape), by_slopes))
        aims = (eta + self._aims / d)[..., None] - errors
        return np.where(np.isnan(aims), np.nan, self.scores[thresholds.searchsorted(aims)])

    def _quantiles_of_mixture(self, mixture: Mixture) -> Floats:
        distances = self._link.quantile(mixture.lower)
        places = np.minimum(distances.searchsorted(self._aims), len(distances) - 1)
        errors = self._simulated_errors(places, mixture.at(places[:, 0]))
        errors = np.nan_to_num(errors / np.exp(self._link.log_pdf(distances[places]))[..., None])
        return self.scores[distances.searchsorted(self._aims[..., None] - errors)]

    def _simulated_errors(self, places: Ints, cdf: Cdf) -> Floats:
        """Of `cdf.lower`, (thresholds, rows, simulations): zero, and then evenly spaced quantiles.

        So an interval of a quantile inverts that of the distribution function (Woodruff 1952). The order of
        the quantiles gives two errors their correlation.
        """
        errors = np.linalg.norm(self._slopes_at(places, cdf), axis=-1, keepdims=True)
        if self.separate:
            return errors * np.r_[0, self._quantiles]
        standard = np.zeros((*places.shape, 1 + len(self._quantiles)))
        for at in np.ndindex(places.shape):
            gradient = np.r_[np.zeros(len(self._rises)), cdf.by_slopes[at]]
            gradient[places[at]] = cdf.density[at]
            drawn = (self._continuum.along_root(gradient[None])[0] @ self._sketch) @ self._noise
            standard[at][1 + drawn.argsort()] = self._quantiles
        return errors * standard

    @cached_property
    def _quantiles(self) -> Floats:
        count = self.uncertainty.simulations - 1
        shares = (np.arange(count) + 0.5) / count
        return np.asarray(special.stdtrit(self.uncertainty.df, shares), float)

    @cached_property
    def _sketch(self) -> sparse.csr_array:
        """The listed columns stay apart, and the others are summed with random signs: a count sketch."""
        random, listed, own = np.random.default_rng(0), self._continuum.loadings.shape[1], len(self._rises)
        columns = np.r_[np.arange(listed), listed + random.integers(_SKETCH_COLUMNS, size=own)]
        signs = random.choice([-1.0, 1.0], len(columns))
        shape = len(columns), listed + _SKETCH_COLUMNS
        return sparse.csr_array((signs, columns, np.arange(len(columns) + 1)), shape)

    @cached_property
    def _noise(self) -> Floats:
        """Orthonormal, so that the draws have exactly the correlations of the sketch."""
        noise = np.random.default_rng(0).standard_normal((len(self._quantiles), self._sketch.shape[1]))
        return np.linalg.qr(noise)[0].T


def _predicted(listed: Floats, value: Floats, complement: Floats | None = None) -> Predicted:
    """`listed` is P(Y ≤ cut), (cuts, rows). The intervals' probabilities are at the estimate alone."""
    probability = np.diff(listed, axis=0, prepend=0, append=1)[..., None]
    return Predicted(probability, value, complement, np.zeros(probability.shape[1:], bool))
