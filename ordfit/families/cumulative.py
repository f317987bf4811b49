"""The cumulative family, P(Y ≤ k) = F(uₖ): with the logit link, proportional odds (McCullagh 1980)."""

from functools import partial

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families.base import FAR, UNDERFLOWS_BELOW, Family, Odds, RowDerivatives, Wording, running_sum
from ordfit.families.links import LINKS

_CERTAIN_ODDS = 1e200  # in place of ∞: times any odds beside which they are not infinite, they overflow


class Cumulative(Family):
    wording = Wording(
        title="cumulative",
        equation="P({y} ≤ k) = F({falling})",
        lower="{y} being {below} or lower",
        upper="{y} being above {below}",
        upper_of_any="{y} being above any given category",
        ratio="P({y} = {below} | {y} ≥ {below})",
        ratio_in_words="stopping at each category reached",
    )
    stan_code = 1
    has_ordered_thresholds = True

    def thresholds_needed(self, lowest: int, highest: int) -> slice:
        return slice(max(lowest - 1, 0), min(highest + 1, self.categories - 1))

    def sides(self, amounts: Floats) -> tuple[Floats, Floats]:
        own, above = self.conditional_sides(amounts)
        return running_sum(own), above

    def log_conditional_upper(self, u: Floats) -> Floats:
        return np.nan_to_num(np.diff(self.link.log_survival(u), axis=0, prepend=0), nan=-np.inf)

    def likelihood(self, odds: Odds, y: int, out: Floats) -> None:
        # With the odds s and t at the thresholds below and above, p = (t − s) / ((1 + s) (1 + t)).
        if y == self.categories - 1:
            below = odds(y - 1)
            below += 1
            np.divide(1, below, out=out)
            return
        above = odds(y)
        if self.link is not LINKS["logit"]:  # whose odds overflow only where the row is far out
            np.minimum(above, _CERTAIN_ODDS, out=above)
        if y == 0:
            np.divide(above, np.add(above, 1, out=out), out=out)
            return
        below = odds(y - 1)
        np.subtract(above, below, out=out)
        above += 1
        below += 1
        above *= below
        out /= above

    @np.errstate(all="ignore")
    def scores(self, u: Floats, y: Ints) -> tuple[Floats, Floats]:
        """From the probabilities themselves, in a third of the time."""
        threshold = np.arange(len(u))[:, None]
        is_lower, is_upper = (threshold == y - 1).astype(float), (threshold == y).astype(float)
        below, above = self.link.both_tails(u)
        at = partial(np.einsum, "kdr,kr->dr")
        p = (at(below, is_upper) + (y == len(u))) * (at(above, is_lower) + (y == 0))  # as in `_probabilities`
        p -= at(below, is_lower) * at(above, is_upper)
        score = below * above if self.link is LINKS["logit"] else np.exp(self.link.log_pdf(u))
        score *= (is_upper - is_lower)[:, None]
        score /= p
        value = np.log(p)
        if not p.min() >= UNDERFLOWS_BELOW:  # also where thresholds cross
            draws, rows = np.nonzero(~(p >= UNDERFLOWS_BELOW))
            exact = self.derivatives(u[:, None, draws, rows], np.broadcast_to(y, p.shape[1])[rows])
            value[draws, rows], score[:, draws, rows] = exact.value[0], exact.score[:, 0]
        return value, score

    def _derivatives(self, u: Floats, y: Ints) -> RowDerivatives:
        threshold = np.arange(len(u))[:, None, None]
        is_lower, is_upper = (threshold == y - 1).astype(float), (threshold == y).astype(float)
        lower = (u * is_lower).sum(axis=0) - np.where(y == 0, FAR, 0)
        upper = (u * is_upper).sum(axis=0) + np.where(y == len(u), FAR, 0)
        if self.link is LINKS["logit"]:
            # p = F(upper) F(−lower) / (1 + q), with q = 1 / (exp(upper − lower) − 1).
            log_tails, slopes, curvatures = self.link.lower_tail(np.array([-lower, upper]))
            q = 1 / np.expm1(np.maximum(upper - lower, 0))
            coupling = q * (1 + q)
            score = is_upper * (slopes[1] + q) - is_lower * (slopes[0] + q)
            diagonal = is_upper * (curvatures[1] + coupling) + is_lower * (curvatures[0] + coupling)
            value = log_tails.sum(axis=0) - np.log1p(q)
            return RowDerivatives(value, score, diagonal, (is_lower * -coupling, is_upper))

        # An interval right of zero is mirrored, so that p = F(near) − F(far) is a difference of small tails.
        # Then log p = log F(near) − log(1 + q) with q = F(far) / p, and no derivative cancels.
        mirrored = lower + upper > 0
        log_near, near_slope, near_curvature = self.link.either_tail(np.minimum(upper, -lower), mirrored)
        log_far, far_slope, far_curvature = self.link.either_tail(np.minimum(lower, -upper), mirrored)
        q = 1 / np.expm1(np.where(upper > lower, np.maximum(log_near - log_far, 0), 0))
        near_score, far_score = near_slope * (1 + q), far_slope * q
        near_information = near_curvature * (1 + q) + near_score * near_slope * q
        far_information = far_score * far_slope * (1 + q) - far_curvature * q

        def at_thresholds(near: Floats, far: Floats, lower_sign: Floats) -> Floats:
            return is_upper * np.where(mirrored, far, near) + lower_sign * np.where(mirrored, near, far)

        return RowDerivatives(
            value=log_near - np.log1p(q),
            score=at_thresholds(near_score, far_score, -is_lower),
            diagonal=at_thresholds(near_information, far_information, is_lower),
            coupling=(-is_lower * (near_score * far_score), is_upper),
        )

    def _probabilities(self, u: Floats, out: Floats) -> None:
        # Gₖ − Gₖ₋₁ = Gₖ (1 − Gₖ₋₁) − Gₖ₋₁ (1 − Gₖ), and the second form cancels in neither tail.
        lower, upper = self.link.both_tails(u[0])
        out[0] = lower
        for k in range(1, len(u)):
            next_lower, next_upper = self.link.both_tails(u[k])
            upper *= next_lower
            lower *= next_upper
            upper -= lower
            np.abs(upper, out=out[k])  # thresholds that all but touch can round to a negative difference
            lower, upper = next_lower, next_upper
        out[-1] = upper
