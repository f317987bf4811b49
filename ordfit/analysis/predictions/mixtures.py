"""A continuous response's distribution function and its derivatives, for rows or for a mixture of them.

Every row at every threshold would take their product in time. But F(d(τ − η)) is smooth in τ and in η, so it
is evaluated only at the Chebyshev nodes of short panels of each, and interpolated from there (Trefethen 2013,
Approximation Theory and Approximation Practice). That errs by under 10⁻⁶ with the Cauchy link, and far less
with the others.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, log2
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy import sparse

from ordfit.analysis.predictions.scales import Parts
from ordfit.arrays import Floats, Ints, chunks
from ordfit.families.links import Link
from ordfit.inference.ml.continuum import Continuum
from ordfit.likelihood.values import Predictors

_NODES = 16  # in a panel
_PANEL_WIDTH = 2.0  # in the link's units
_FINEST = 200  # halvings of a panel, by which each value is a node of its own


@dataclass(frozen=True)
class Panels:
    """A smooth function at some values is `weights` times the function at `nodes`."""

    nodes: Floats
    weights: sparse.csr_array  # (values, nodes)

    @classmethod
    def of(cls, values: Floats, width: float) -> Self:
        """In a panel that holds no more values than it would have nodes, the values are the nodes."""
        starts, panel, sizes = np.unique(np.floor(values / width), return_inverse=True, return_counts=True)
        is_full = sizes > _NODES
        shared, own = np.flatnonzero(is_full[panel]), np.flatnonzero(~is_full[panel])
        places = chebpts1(_NODES)
        within = 2 * (values[shared] / width - starts[panel[shared]]) - 1
        shares = chebvander(within, _NODES - 1) @ np.linalg.inv(chebvander(places, _NODES - 1))
        nodes = np.r_[values[own], (width * (starts[is_full, None] + (places + 1) / 2)).ravel()]
        columns = len(own) + _NODES * (np.cumsum(is_full) - 1)[panel[shared], None] + np.arange(_NODES)
        entries = np.r_[own, shared.repeat(_NODES)], np.r_[np.arange(len(own)), columns.ravel()]
        weights = sparse.csr_array(
            (np.r_[np.ones(len(own)), shares.ravel()], entries), (len(values), len(nodes))
        )
        return cls(nodes, weights)


@dataclass(frozen=True)
class Cdf:
    """P(Y ≤ y) at some thresholds. The first three are (thresholds, rows)."""

    lower: Floats
    upper: Floats  # 1 − lower, with all its digits
    density: Floats  # the derivative by that threshold
    by_slopes: Floats  # (thresholds, rows, slopes): and by `b` and `b_disc`


@dataclass(frozen=True)
class Mixture:
    """Of many rows, as one."""

    at_nodes: Cdf
    weights: sparse.csr_array  # (thresholds, nodes)

    def at(self, places: Ints) -> Cdf:
        weights = self.weights[places]
        lower, upper, density, by_slopes = (
            (weights @ values[:, 0])[:, None] for values in vars(self.at_nodes).values()
        )
        return Cdf(lower.clip(0, 1), upper.clip(0, 1), density, by_slopes)

    @cached_property
    def lower(self) -> Floats:
        """At every threshold."""
        return np.maximum.accumulate((self.weights @ self.at_nodes.lower[:, 0]).clip(0, 1))

    @cached_property
    def upper(self) -> Floats:
        return (self.weights @ self.at_nodes.upper[:, 0]).clip(0, 1)

    def gradient(self, factors: Floats) -> Floats:
        """By the parameters, of Σₖ `factors`[k] P(Y ≤ yₖ)."""
        cdf = self.at_nodes
        return np.r_[
            factors * (self.weights @ cdf.density[:, 0]), (factors @ self.weights) @ cdf.by_slopes[:, 0]
        ]


class Distributions:
    """Those of one fit."""

    def __init__(self, continuum: Continuum, link: Link) -> None:
        self._continuum, self._link = continuum, link
        self._panels: dict[float, Panels] = {}

    def at(self, thresholds: Floats, rows: Predictors) -> Cdf:
        """`thresholds` is (thresholds, rows) or (thresholds, 1)."""
        (eta, d), (x, z) = self._continuum.eta_and_d(rows), self._continuum.centred(rows)
        lower, upper, density, by_log_d = self.tails(thresholds, eta, d)
        return Cdf(
            lower, upper, density, np.concatenate([-density[..., None] * x, by_log_d[..., None] * z], -1)
        )

    @np.errstate(all="ignore")
    def tails(self, thresholds: Floats, eta: Floats, d: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The probability of each side, and the lower one's derivatives by the threshold and by log d."""
        u = d * (thresholds - eta)
        pdf = np.exp(self._link.log_pdf(u))
        return *self._link.both_tails(u), d * pdf, u * pdf

    def panels(self, d: Floats) -> Panels:
        """Of the thresholds, fine enough for these discriminations."""
        width = _width(d)
        if width not in self._panels:
            self._panels[width] = Panels.of(self._continuum.thresholds, width)
        return self._panels[width]

    def mixture(self, parts: Parts) -> Mixture:
        found = [self._part(rows, shares) for rows, shares in parts]
        if len(found) == 1:
            return found[0]
        fields = zip(*(vars(part.at_nodes).values() for part in found), strict=True)
        return Mixture(
            Cdf(*map(np.concatenate, fields)), sparse.hstack([part.weights for part in found], "csr")
        )

    def _part(self, rows: Predictors, shares: Floats) -> Mixture:
        (eta, d), (x, z) = self._continuum.eta_and_d(rows), self._continuum.centred(rows)
        x, z, panels = x * shares[:, None], z * shares[:, None], self.panels(d)
        if np.ptp(d) == 0:
            by_eta = Panels.of(eta, _width(d))
            shares, x, z = (by_eta.weights.T @ values for values in (shares, x, z))
            eta, d = by_eta.nodes, np.full(len(by_eta.nodes), d[0])
        totals = np.zeros((len(panels.nodes), 3 + x.shape[1] + z.shape[1]))
        for some in chunks(len(eta), len(panels.nodes)):
            *plain, by_log_d = self.tails(panels.nodes[:, None], eta[some], d[some])
            sums = [values @ shares[some] for values in plain]
            totals += np.column_stack([*sums, -plain[-1] @ x[some], by_log_d @ z[some]])
        return Mixture(
            Cdf(totals[:, :1], totals[:, 1:2], totals[:, 2:3], totals[:, None, 3:]), panels.weights
        )


def _width(d: Floats) -> float:
    """Halved or doubled a whole number of times, so that many calls share their panels."""
    return _PANEL_WIDTH / 2.0 ** ceil(log2(np.clip(d.max(), 2.0**-_FINEST, 2.0**_FINEST)))
