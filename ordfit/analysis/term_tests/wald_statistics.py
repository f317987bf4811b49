"""Type II Wald tests, as `car::Anova` makes them: of the part of a term's estimates that is independent of
those of the interactions which contain it.
"""

from functools import cached_property
from math import inf

import numpy as np

from ordfit.analysis.significance import SINGULAR, joint_test, standardise, whiten
from ordfit.analysis.term_tests.restrictions import Null, Restriction
from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import Floats
from ordfit.model.parameters import Slope, model_parameters, unflatten
from ordfit.results.schema import JointTest

_AMPLE_DRAWS = 100  # for each coefficient: Wald's statistic is then too large by under 1%
_DOUBTFUL_SCALE = 0.25  # a standard error of log d, which can hold any slope's z below its reciprocal
_LEAST_WEIGHT = 1e-12  # below this, 1 − an eigenvalue is rounding error


class WaldTests:
    def __init__(self, uncertainty: Uncertainty) -> None:
        self._uncertainty, fit = uncertainty, uncertainty.fit
        self._is_disc_centred = _has_doubtful_scale(uncertainty)
        moments = uncertainty.moments if self._is_disc_centred else uncertainty.stated_moments
        self._estimate, self._root = moments(list(range(fit.layout.parameters)))

    def is_finite(self, null: Null) -> bool:
        """Whether separation leaves finite all that the test reads."""
        limit = self._uncertainty.fit.limit
        return limit is None or all(
            limit.is_finite[list(one.slopes)].all() for one in (null.own, *null.given)
        )

    def test(self, null: Null) -> JointTest:
        df = null.own.df
        inverted = df + sum(one.df for one in null.given)
        if not self._uncertainty.can_invert_covariance(inverted):
            return JointTest(df=df, note="There are too few draws to test so many coefficients.")
        if null.own.is_penalised:
            return self._smooth_test(null.own)
        estimate, root = self._moments(null.own)
        if null.given:
            estimates, roots = zip(*map(self._moments, null.given), strict=True)
            given = whiten(np.concatenate(estimates), np.concatenate(roots), SINGULAR)
            shared = root @ given.axes.T
            estimate, root = estimate - shared @ given.z, root - shared @ given.axes
        own = whiten(estimate, root, SINGULAR)
        if len(own.z) < df <= self._uncertainty.df:
            return JointTest(df=df, note="The covariance of its coefficients is singular, so it has no test.")
        statistic, draws = own.statistic, len(self._uncertainty.stored_draws)
        if self._uncertainty.has_prior and draws < _AMPLE_DRAWS * inverted:
            # Less the bias that noise in the draws' mean and in their inverse covariance gives it.
            statistic = max(statistic * (draws - inverted - 2) / (draws - 1) - df / draws, 0)
        return joint_test(statistic, df, self._uncertainty.df)

    def _smooth_test(self, restriction: Restriction) -> JointTest:
        """The penalty shrinks the estimates, so under the null Wald's statistic is Σ fⱼ χ²₁ over the
        eigenvalues of I − VS, where S is the penalty (Wood 2013, Biometrika 100, 1005). Those sum to the
        effective degrees of freedom. The sum is taken as a scaled χ² with its mean and variance.
        """
        indices = [index for index in restriction.slopes if self._root[index].any()]
        if not indices:
            return JointTest(statistic=0, df=0, p_value=1, note="The curve is estimated as a straight line.")
        statistic = whiten(*standardise(self._estimate[indices], self._root[indices]), SINGULAR).statistic
        if self._uncertainty.model.survey is not None:  # its V does not give the fⱼ, so take their bound of 1
            return joint_test(statistic, len(indices), self._uncertainty.df)
        relative = self._relative_roots[indices]
        weights = np.clip(1 - np.linalg.eigvalsh(relative @ relative.T), _LEAST_WEIGHT, 1)
        scale = weights @ weights / weights.sum()
        return joint_test(statistic / scale, round(weights.sum() / scale, 2), inf)

    @cached_property
    def _relative_roots(self) -> Floats:
        """√S L: the root for the penalised coefficients over their curve's SD, and zeros for the rest."""
        uncertainty, model = self._uncertainty, self._uncertainty.model
        every = model_parameters(model)
        places = {(one.block, one.column): index for index, one in enumerate(every) if isinstance(one, Slope)}
        values = uncertainty.values_of(list(range(len(every))))
        parameters, relative = unflatten(model, values.T), np.zeros(values.shape)
        d = np.exp(parameters.b_disc @ np.array([column.mean for column in model.b_disc]))
        for curve, sd in zip(model.smooths, parameters.smooth_sds, strict=True):
            factor = d if self._is_disc_centred and curve.block.target == "location" else 1
            # Each draw has a penalty of its own, but the delta method's steps all have the estimate's.
            prior_sd = sd * factor if uncertainty.has_prior else uncertainty.point_estimate(sd * factor)
            rows = [places[curve.block, model.columns(curve.block)[j]] for j in curve.columns]
            relative[rows] = values[rows] * factor / np.where(prior_sd > 0, prior_sd, inf)
        return uncertainty.root_of(relative)

    def _moments(self, restriction: Restriction) -> tuple[Floats, Floats]:
        indices = list(restriction.slopes)
        return standardise(restriction.apply(self._estimate[indices]), restriction.apply(self._root[indices]))


def _has_doubtful_scale(uncertainty: Uncertainty) -> bool:
    """Slopes are stated where the `disc` columns are 0, and all share the error of d between there and the
    columns' means. Where that is large, or lies outside the data, it drowns their own evidence.
    """
    disc = uncertainty.fit.design.cells.predictors.disc
    if not disc.shape[1]:
        return False
    slopes = {i: one for i, one in enumerate(model_parameters(uncertainty.model)) if one.kind == "b_disc"}
    means = np.array([one.columns[0].mean for one in slopes.values()])
    error = np.linalg.norm(means @ uncertainty.stated_moments(list(slopes))[1])
    return bool(error > _DOUBTFUL_SCALE or ((disc.min(axis=0) > 0) | (disc.max(axis=0) < 0)).any())
