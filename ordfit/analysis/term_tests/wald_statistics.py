"""Type II Wald tests, as `car::Anova` makes them: of the part of a term's estimates that is independent of
those of the interactions which contain it.
"""

import numpy as np

from ordfit.analysis.significance import SINGULAR, joint_test, standardise, whiten
from ordfit.analysis.term_tests.restrictions import Null, Restriction
from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import Floats
from ordfit.results.schema import JointTest


class WaldTests:
    def __init__(self, uncertainty: Uncertainty) -> None:
        self._uncertainty, fit = uncertainty, uncertainty.fit
        # Slopes are stated where the `disc` columns are 0. Outside the data they share an uncertain factor.
        disc = fit.design.cells.predictors.disc
        is_outside = ((disc.min(axis=0) > 0) | (disc.max(axis=0) < 0)).any()
        moments = uncertainty.moments if is_outside else uncertainty.stated_moments
        self._estimate, self._root = moments(list(range(fit.layout.parameters)))

    def is_finite(self, null: Null) -> bool:
        """Whether separation leaves finite all that the test reads."""
        limit = self._uncertainty.fit.limit
        return limit is None or all(
            limit.is_finite[list(one.slopes)].all() for one in (null.own, *null.given)
        )

    def test(self, null: Null) -> JointTest:
        df = null.own.df
        if not self._uncertainty.can_invert_covariance(df + sum(one.df for one in null.given)):
            return JointTest(df=df, note="There are too few draws to test so many coefficients.")
        estimate, root = self._moments(null.own)
        if null.given:
            estimates, roots = zip(*map(self._moments, null.given), strict=True)
            given = whiten(np.concatenate(estimates), np.concatenate(roots), SINGULAR)
            shared = root @ given.axes.T
            estimate, root = estimate - shared @ given.z, root - shared @ given.axes
        own = whiten(estimate, root, SINGULAR)
        if len(own.z) < df <= self._uncertainty.df:
            return JointTest(df=df, note="The covariance of its coefficients is singular, so it has no test.")
        return joint_test(own.statistic, df, self._uncertainty.df)

    def _moments(self, restriction: Restriction) -> tuple[Floats, Floats]:
        indices = list(restriction.slopes)
        return standardise(restriction.apply(self._estimate[indices]), restriction.apply(self._root[indices]))
