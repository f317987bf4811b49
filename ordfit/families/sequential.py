"""The sequential families, in which a row that reaches a category stops there or goes on (Tutz 1991)."""

from dataclasses import replace

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families.base import Family, Odds, RowDerivatives, Wording


class StoppingRatio(Family):
    """P(Y = k | Y ≥ k) = F(uₖ)."""

    wording = Wording(
        title="stopping-ratio",
        equation="P({y} = k | {y} ≥ k) = F({falling})",
        lower="{y} stopping at {below} once it has got that far",
        upper="{y} going past {below} once it has got that far",
        upper_of_any="{y} going past any category that it has reached",
        ratio="P({y} = {below} | {y} ≥ {below})",
        ratio_in_words="stopping at each category reached",
    )
    stan_code = 2
    is_sequential = True

    def thresholds_needed(self, lowest: int, highest: int) -> slice:
        return slice(0, min(highest + 1, self.categories - 1))

    def likelihood(self, odds: Odds, y: int, out: Floats) -> None:
        # With odds s, 1 / p = (1 + s₀) ⋯ (1 + s_{y−1}) (1 + 1 / s_y), and no last factor in the top category.
        last = min(y, self.categories - 2)
        own = odds(last)
        inverse = np.divide(1, own, out=out) if y == last else own
        inverse = np.add(inverse, 1, out=out)
        for k in range(last):
            factor = odds(k)
            factor += 1
            inverse *= factor
        np.divide(1, inverse, out=out)

    def _derivatives(self, u: Floats, y: Ints) -> RowDerivatives:
        threshold = np.arange(len(u))[:, None, None]
        passed, at_risk = threshold < y, threshold <= y
        sign = at_risk - 2.0 * passed  # +1 where the row stops, −1 where it goes on, 0 once it has stopped
        value, slope, curvature = self.link.either_tail(sign * u, passed)
        return RowDerivatives((value * at_risk).sum(axis=0), sign * slope, curvature * at_risk, None)

    def _probabilities(self, u: Floats, out: Floats) -> None:
        reached = out[-1]
        reached.fill(1)
        for k, distance in enumerate(u):
            stops, goes_on = self.link.both_tails(distance)
            np.multiply(reached, stops, out=out[k])
            reached *= goes_on


class ContinuationRatio(StoppingRatio):
    """P(Y > k | Y ≥ k) = F(−uₖ): the stopping ratio with the link's mirror image."""

    wording = replace(
        StoppingRatio.wording,
        title="continuation-ratio",
        equation="P({y} > k | {y} ≥ k) = F({rising})",
        ratio="P({y} > {below} | {y} ≥ {below})",
        ratio_in_words="going past each category reached",
    )
    is_mirrored = True
