"""Predictions summed over many rows, at the delta method's steps.

The sum at the estimate takes every row, and so do its derivatives by the slopes and the random effects, which
follow from each row's derivative by η. Only the derivatives by the other parameters need `ReducedSteps`. For
those, rows that agree in everything but η give their shares to the nearest nodes of a lattice, by Lagrange
interpolation. Its error is 0.005 × step⁶ times a sixth derivative, far below that of the finite differences.

What moves all of a row's thresholds alike counts as a move of η the other way. Beside a far predictor value
both moves are vast and all but cancel, so that neither would be a small step alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordfit.analysis.intervals import at_steps, slopes
from ordfit.analysis.predictions.averages import add
from ordfit.analysis.predictions.curves import shared_curves
from ordfit.analysis.predictions.reduced_steps import EtaGradient, ReducedSteps
from ordfit.arrays import Floats, chunks
from ordfit.data.column import Mask
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import discrimination, eta
from ordfit.likelihood.probabilities import Predicted, Scale, predict
from ordfit.likelihood.quadrature import sharpness
from ordfit.likelihood.threshold_sets import Submodel, rows_by_set, submodels
from ordfit.likelihood.values import Parameters, Predictors

_STEP = 0.02  # in the link's units
_NODES = np.arange(-2, 4)  # that share a row, in steps from the one just below it
_LAGRANGE = np.linalg.inv(np.vander(_NODES, increasing=True))  # (powers, nodes): the basis polynomials
_FEWEST_SHARING = 1000  # rows, below which a lattice saves nothing


@dataclass(frozen=True)
class _CommonMoves:
    """The mean move of one set's thresholds and of each `cs()` column's slopes, from the estimate."""

    thresholds: Floats  # (steps,)
    b_cs: Floats  # (steps, `cs()` columns)

    @classmethod
    def of(cls, stepped: Parameters, own: Submodel, scale: Scale) -> Self:
        """None are counted on the latent scale, which has no thresholds."""
        fitted, count = own.parameters(stepped), len(own.fitted)
        shares = np.zeros(count) if scale == "latent" else np.ones(count) / max(count, 1)
        return cls(
            (fitted.thresholds - fitted.thresholds[0]) @ shares, (fitted.b_cs - fitted.b_cs[0]) @ shares
        )

    def taken_from(self, stepped: Parameters) -> Parameters:
        thresholds = stepped.thresholds - self.thresholds[:, None]
        return replace(stepped, thresholds=thresholds, b_cs=stepped.b_cs - self.b_cs[..., None])

    def eta_gradient(self, weights: Floats, cs: Floats) -> Floats:
        """What they add to `EtaGradient.of_sums`."""
        return weights @ cs @ slopes(self.b_cs.T) - np.outer(weights.sum(axis=1), slopes(self.thresholds))


class DeltaAverager:
    def __init__(self, structure: Structure, stepped: Parameters, scale: Scale) -> None:
        self._structure, self._estimate, self._scale = structure, stepped[:1], scale
        self._common = [_CommonMoves.of(stepped, one, scale) for one in submodels(structure)]
        self._steps = [
            ReducedSteps.of(common.taken_from(stepped), one)
            for common, one in zip(self._common, submodels(structure), strict=True)
        ]
        self._eta_gradient, self._columns = EtaGradient(stepped), len(self._steps[0].rotation)

    @np.errstate(all="ignore")
    def total(self, predictors: Predictors, shares: Floats) -> Predicted:
        """Σ share × prediction, as one row. `crossed` is whether any row's curves did."""
        etas, d = eta(self._estimate, predictors)[:, 0], discrimination(self._estimate, predictors)[:, 0]
        parts = chunks(len(predictors), len(self._steps[0].along_eta) * self._structure.categories)
        total = add(self._through_eta(predictors[some], etas[some], d[some], shares[some]) for some in parts)
        rows = replace(predictors, x=predictors.x[:, :0])  # which `etas` now stands for
        others = (
            self._by_others(self._steps[number], *part)
            for number, own in rows_by_set(self._structure, rows)
            for part in self._lattices(rows[own], etas[own], d[own], shares[own])
        )
        return add([total, *others])

    def _through_eta(self, rows: Predictors, etas: Floats, d: Floats, shares: Floats) -> Predicted:
        """The sum, as it moves if only η does. The step in η is 1 / d, which is one of the link's units."""
        steps = self._steps[0]  # the last column is the same for every set
        held = steps.held_rows(rows, etas, 1 / d)
        predicted = predict(self._structure, steps.along_eta, held, self._scale, complement=True)

        def summed(values: Floats) -> Floats:
            is_eta = self._scale == "latent" and values is predicted.value  # if vast, it rounds its step away
            by_eta = np.ones(values.shape[:2]) if is_eta else slopes(values)[..., 0] * d
            weights = by_eta * shares
            gradient = self._eta_gradient.of_sums(weights, rows)
            for number, own in rows_by_set(self._structure, rows):
                gradient += self._common[number].eta_gradient(weights[:, own], rows.cs[own])
            return at_steps(values[..., 0] @ shares, gradient)[:, None]

        crossed = np.full((1, 1 + 2 * self._columns), predicted.crossed[:, 0].any())
        return _summed(predicted, summed, crossed)

    def _by_others(self, steps: ReducedSteps, rows: Predictors, etas: Floats, shares: Floats) -> Predicted:
        """What the other parameters add to the sum at each step."""
        none_crossed = np.zeros((1, 1 + 2 * self._columns), bool)

        def part(some: slice) -> Predicted:
            def summed(values: Floats) -> Floats:
                gradient = slopes(shares[some] @ values)[:, :-1] @ steps.rotation.T
                return at_steps(np.zeros(len(values)), gradient)[:, None]

            held = steps.held_rows(rows[some], etas[some], np.zeros(1))
            predicted = predict(self._structure, steps.parameters, held, self._scale, complement=True)
            return _summed(predicted, summed, none_crossed)

        return add(map(part, chunks(len(rows), self._structure.categories * len(steps.parameters))))

    def _lattices(
        self, rows: Predictors, etas: Floats, d: Floats, shares: Floats
    ) -> Iterator[tuple[Predictors, Floats, Floats]]:
        """Rows, their η and their shares, for the same sums: a lattice, where that is shorter."""
        sharing, rest = shared_curves(rows, _FEWEST_SHARING)
        for own in sharing:
            step, low = _STEP / sharpness(self._structure) / d[own[0]], etas[own].min()
            places = (etas[own] - low) / step
            if places.max() < len(own) / 2:
                weights = _node_weights(places, shares[own])
                nodes = low + step * (_NODES[0] + np.arange(len(weights)))
                yield rows[np.full(len(nodes), own[0])], nodes, weights
            else:
                rest = np.r_[rest, own]
        if len(rest):
            yield rows[rest], etas[rest], shares[rest]


def _summed(predicted: Predicted, summed: Callable[[Floats], Floats], crossed: Mask) -> Predicted:
    probability = summed(predicted.probability)
    value = probability if predicted.value is predicted.probability else summed(predicted.value)
    complement = None if predicted.complement is None else summed(predicted.complement)
    return Predicted(probability, value, complement, crossed)


def _node_weights(places: Floats, shares: Floats) -> Floats:
    """Of the nodes from `_NODES[0]` upwards. `places` are in steps, from zero."""
    below = places.astype(np.int64)
    fraction, weighted, moments = places - below, shares.copy(), []
    for _ in _NODES:
        moments.append(np.bincount(below, weighted))
        weighted *= fraction
    by_node = _LAGRANGE.T @ np.array(moments)  # (nodes of a row, the node just below it)
    weights = np.zeros(by_node.shape[1] + len(_NODES) - 1)
    for first, own in enumerate(by_node):
        weights[first : first + len(own)] += own
    return weights
