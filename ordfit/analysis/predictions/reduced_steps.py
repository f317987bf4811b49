"""The delta method in few steps, however many slopes and random effects a model has.

It takes two steps along each column of the covariance's root. But the slopes and the effects reach a row's
prediction only through η. So the root is rotated until the *other* parameters (the thresholds, `b_cs`,
`b_disc` and the groups' covariances) move along its first few columns alone. The remaining columns move
nothing but η, and by the chain rule one step in η serves them all. A rotation changes no standard error.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ordfit.analysis.intervals import at_steps, slopes
from ordfit.arrays import Floats
from ordfit.likelihood.distances import eta
from ordfit.likelihood.probabilities import unknown_z
from ordfit.likelihood.threshold_sets import Submodel
from ordfit.likelihood.values import UNSEEN, GroupParameters, Parameters, Predictors


@dataclass(frozen=True)
class ReducedSteps:
    """Made from parameters at the `delta_steps`. No group term may be in the discrimination."""

    rotation: Floats  # (columns of the root, reduced columns), orthonormal
    # At the steps along the reduced columns, and along one more that leaves the other parameters alone.
    # Slope j is the distance along column j, so that a row's `x` holds its derivatives of η.
    parameters: Parameters

    @classmethod
    def of(cls, stepped: Parameters, own: Submodel) -> Self:
        """For the rows of one threshold set, which read no other set's thresholds."""
        loadings = [group.loadings for group in stepped.groups if group.loadings is not None]
        others = [stepped.thresholds[:, own.fitted], stepped.b_cs, stepped.b_disc, *loadings]
        jacobian = np.hstack([slopes(block.reshape(len(block), -1).T).T for block in others])
        rotation = np.linalg.qr(jacobian)[0]
        widened = np.pad(rotation, [(0, 0), (0, 1)])
        size = widened.shape[1]

        def rotated(block: Floats) -> Floats:
            by_step = np.moveaxis(block, 0, -1)
            return np.moveaxis(at_steps(by_step[..., 0], slopes(by_step) @ widened), -1, 0)

        def rotated_group(group: GroupParameters) -> GroupParameters:
            assert group.loadings is not None
            no_effects = np.zeros((0, group.sd.shape[1], 1 + 2 * size))
            return GroupParameters(rotated(group.sd), rotated(group.cor), no_effects, rotated(group.loadings))

        parameters = Parameters(
            thresholds=rotated(stepped.thresholds),
            b=at_steps(np.zeros(size), np.eye(size)).T,
            b_cs=rotated(stepped.b_cs),
            b_disc=rotated(stepped.b_disc),
            groups=tuple(map(rotated_group, stepped.groups)),
        )
        return cls(rotation, parameters)

    @property
    def along_eta(self) -> Parameters:
        """`parameters` at the estimate and at the two steps along the last column."""
        size = self.rotation.shape[1] + 1
        return self.parameters[np.array([0, size, 2 * size])]

    def separate_rows(self, stepped: Parameters, rows: Predictors) -> Predictors:
        """For `parameters`. Each row's last column is a direction of its own, so their errors do not add."""
        etas = eta(stepped, rows)
        gradient = slopes(etas)
        shared = gradient @ self.rotation
        own = np.linalg.norm(gradient - shared @ self.rotation.T, axis=1)
        return _with_eta(rows, etas[:, 0], np.column_stack([shared, own]))

    def held_rows(self, rows: Predictors, etas: Floats, last_step: Floats) -> Predictors:
        """For `parameters`: rows whose η stays at `etas`, but moves by `last_step` along the last column."""
        gradient = np.zeros((len(rows), self.rotation.shape[1] + 1))
        gradient[:, -1] = last_step
        return _with_eta(rows, etas, gradient)


def can_reduce(predictors: Predictors) -> bool:
    """A random effect in the discrimination does not act through η."""
    return all(term.target == "location" for term in predictors.groups)


class EtaGradient:
    """Of weighted sums of η over rows, along the columns of the covariance's root."""

    def __init__(self, stepped: Parameters) -> None:
        self._of_slopes = slopes(stepped.b.T)
        self._of_effects = [slopes(np.asarray(group.effects, np.float64)) for group in stepped.groups]

    def of_sums(self, weights: Floats, rows: Predictors) -> Floats:
        """(sums, columns), from `weights` (sums, rows). The rows are summed first, which is far cheaper."""
        total = weights @ rows.x @ self._of_slopes
        for term, effects in zip(rows.groups, self._of_effects, strict=True):
            known = np.flatnonzero(term.level != UNSEEN)
            levels, place = np.unique(term.level[known], return_inverse=True)
            for z, own in zip(term.z.T, effects.swapaxes(0, 1), strict=True):
                by_level = sparse.csr_array((z[known], (place, known)), (len(levels), len(rows)))
                total += (by_level @ weights.T).T @ own[levels]
        return total


def _with_eta(rows: Predictors, etas: Floats, gradient: Floats) -> Predictors:
    """The known groups' effects are part of `etas`. The unknown ones are still averaged over."""
    unseen = np.full(len(rows), UNSEEN)
    groups = tuple(replace(term, level=unseen, z=unknown_z(term)) for term in rows.groups)
    return replace(rows, x=gradient, offset=etas, groups=groups)
