"""Score tests of many additions to a fitted model at once, with no refit.

Each uses the efficient score (Neyman 1959): the score of the addition, less its regression on the
scores of the parameters that were estimated. With information matrix I, addition a and estimated part n,

    T = Sₐ − Iₐₙ Iₙₙ⁻¹ Sₙ,    V = Iₐₐ − Iₐₙ Iₙₙ⁻¹ Iₙₐ,    statistic = Tᵀ V⁻¹ T.

To first order T does not depend on where it is taken, so a posterior draw serves as well as the maximum.
Standard normal random effects r are estimated parts whose score is Zᵀs − r and whose information is
ZᵀWZ + 1. T is averaged over the draws, which integrates them out (Fisher's identity), and the variance of
that average is V less the variance over the draws (the law of total variance).

Sparse data give the statistic a longer tail than χ², so it is also worked out for simulated responses.
At the maximum, p coefficients fitted to n observations also inflate it by about n / (n − p), as in least
squares, and the p-value allows for that.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import splu

from ordfit.analysis.checks.row_scores import LOCATION, RowScores
from ordfit.arrays import Floats, Ints
from ordfit.likelihood.values import Parameters, Predictors

# A combination that keeps less than this share of its information is one that the model already has.
_ALIASED = 1e-7
_LEAST_VARIANCE_SHARE = 0.25  # the variance over a few draws is noisy, and must not cancel all of V


@dataclass(frozen=True)
class Coefficients:
    """Each moves a row's distances along a direction, times the row's value in a column."""

    directions: Sequence[int]
    columns: Floats  # (rows, columns); there is a coefficient for each with each direction

    def __len__(self) -> int:
        return len(self.directions) * self.columns.shape[1]


@dataclass(frozen=True)
class StandardEffects:
    """Random effects, in coordinates where their distribution is standard normal."""

    z: sparse.csr_array  # (rows, effects)
    draws: Floats  # (effects, draws)


@dataclass(frozen=True)
class ScoreTests:
    """An entry for each addition. One that the model already holds has no degrees of freedom."""

    statistic: Floats
    df: Ints
    p_value: Floats
    simulated_p_values: Floats  # (additions, replicates)
    estimates_p_value: float  # of the estimated coefficients' own score: small where a prior holds them back


def standardise_effects(parameters: Parameters, predictors: Predictors) -> StandardEffects | None:
    """Of the levels that these rows show. Their covariance is the mean square of the draws."""
    matrices, draws = [], []
    for rows, term in zip(predictors.groups, parameters.groups, strict=True):
        if rows.target != "location":  # those of log d are averaged over, as their draws stand
            continue
        shown, level = np.unique(rows.level, return_inverse=True)
        effects, width = term.effects.astype(float), rows.z.shape[1]
        # In coordinates where that covariance is the identity, whatever the origin of a slope's column.
        samples = effects.swapaxes(1, 2).reshape(-1, width)
        standard, root = np.linalg.qr(samples / np.sqrt(len(samples)))
        standard = standard.reshape(len(effects), -1, len(root)).swapaxes(1, 2) * np.sqrt(len(samples))
        columns = (level[:, None] * len(root) + np.arange(len(root))).ravel()
        place = np.repeat(np.arange(len(level)), len(root)), columns
        matrices.append(
            sparse.csr_array(((rows.z @ root.T).ravel(), place), (len(level), len(shown) * len(root)))
        )
        draws.append(standard[shown].reshape(-1, len(parameters)))
    return StandardEffects(sparse.hstack(matrices, "csr"), np.concatenate(draws)) if matrices else None


def score_tests(
    chunks: Iterable[RowScores],
    estimated: Sequence[Coefficients],
    additions: Sequence[Coefficients],
    effects: StandardEffects | None,
    observations: int,
    random: np.random.Generator,
) -> ScoreTests:
    """`chunks` cover the rows in order."""
    stack = StackedCoefficients([*estimated, *additions])
    own, blocks = slice(0, sum(map(len, estimated))), stack.places[len(estimated) :]
    information, scores, location_scores, draws = _totals(chunks, stack, effects is not None)
    cross = stack.information(information, own)  # (coefficients, estimated)
    variances = [stack.information(information, block, block) for block in blocks]
    own_scale, scales = np.diag(cross).copy(), [np.diag(variance).copy() for variance in variances]

    if effects is not None:
        with_effects = effects.z.T @ (stack.columns * information[LOCATION, stack.direction]).T
        precision = sparse.eye_array(len(effects.draws))
        hessian = effects.z.T @ sparse.diags_array(information[LOCATION, LOCATION]) @ effects.z + precision
        factor = splu(hessian.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        regression = factor.solve(with_effects)  # (effects, coefficients)
        noise = random.standard_normal((len(effects.draws), scores.shape[1] - draws))
        scores -= regression.T @ (effects.z.T @ location_scores - np.hstack([effects.draws, noise]))
        cross -= regression.T @ with_effects[:, own]
        for variance, block in zip(variances, blocks, strict=True):
            variance -= regression[:, block].T @ with_effects[:, block]

    whitening = inverse_root(cross[own], own_scale)
    loadings, own_scores = cross @ whitening, whitening.T @ scores[own]
    scores -= loadings @ own_scores
    statistics, df = np.zeros((len(blocks), 1 + scores.shape[1] - draws)), np.zeros(len(blocks), np.int64)
    for test, (variance, scale, block) in enumerate(zip(variances, scales, blocks, strict=True)):
        standard = inverse_root(variance - loadings[block] @ loadings[block].T, scale).T @ scores[block]
        if len(standard):
            statistics[test], df[test] = _statistics(standard, draws), len(standard)
    corrected = statistics.copy()
    if draws == 1:
        corrected[:, 0] *= max(1 - len(own_scores) / observations, _LEAST_VARIANCE_SHARE)
    p_values = _tail_areas(corrected, np.maximum(df, 1))
    own_statistic = np.square(own_scores[:, :draws].mean(axis=1)).sum()
    own_p_value = float(special.chdtrc(max(len(own_scores), 1), own_statistic))
    return ScoreTests(statistics[:, 0], df, p_values[:, 0], p_values[:, 1:], own_p_value)


class StackedCoefficients:
    """All the coefficients in one order."""

    def __init__(self, coefficients: Sequence[Coefficients]) -> None:
        blocks = [each.columns.T for each in coefficients for _ in each.directions]
        shape = sum(map(len, blocks)), blocks[0].shape[1]
        self.columns = np.concatenate(blocks, out=np.empty(shape))  # so that each one's values lie together
        self.direction = np.concatenate(
            [np.repeat(np.array(each.directions, np.int64), each.columns.shape[1]) for each in coefficients]
        )
        ends = np.cumsum([len(each) for each in coefficients]).tolist()
        self.places = [slice(end - len(each), end) for each, end in zip(coefficients, ends, strict=True)]

    def information(self, by_row: Floats, second: slice, first: slice = slice(None)) -> Floats:
        """Between two runs of coefficients, from the rows' (directions, directions, rows)."""
        directions, columns = self.direction[first], self.columns[first]
        matrix = np.empty((len(directions), len(self.direction[second])))
        for direction in np.unique(directions):
            weighted = self.columns[second] * by_row[direction, self.direction[second]]
            matrix[directions == direction] = columns[directions == direction] @ weighted.T
        return matrix


def _totals(
    chunks: Iterable[RowScores], stack: StackedCoefficients, by_row: bool
) -> tuple[Floats, Floats, Floats, int]:
    """The rows' information; the coefficients' scores at each draw and then in each replicate; the same
    for each row's location, if `by_row`; and the number of draws.
    """
    information, location, start = [], [], 0
    members = [np.flatnonzero(stack.direction == one) for one in range(stack.direction.max() + 1)]
    observed = simulated = np.zeros((0, 0))
    for chunk in chunks:
        rows = chunk.observed.shape[1]
        if not start:
            observed, simulated = (
                np.zeros((len(stack.direction), own.shape[-1])) for own in (chunk.observed, chunk.simulated)
            )
        for direction, own in enumerate(members):
            columns = stack.columns[own, start : start + rows]
            observed[own] += columns @ chunk.observed[direction]
            simulated[own] += columns @ chunk.simulated[direction]
        kept = LOCATION, slice(rows if by_row else 0)
        location.append(np.hstack([chunk.observed[kept], chunk.simulated[kept]]))
        information.append(chunk.information)
        start += rows
    totals = np.hstack([observed, simulated])
    return np.concatenate(information, axis=-1), totals, np.concatenate(location), observed.shape[1]


def inverse_root(variance: Floats, scale: Floats) -> Floats:
    """R (coefficients, rank) with Rᵀ V R = I. `scale` is V's diagonal before anything was taken out."""
    unit = np.divide(1, np.sqrt(scale), np.zeros(len(scale)), where=scale > 0)
    values, vectors = np.linalg.eigh(variance * unit * unit[:, None])
    kept = values > _ALIASED
    return unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def _statistics(standard: Floats, draws: int) -> Floats:
    """The observed statistic and then each replicate's, from scores of variance 1."""
    observed = standard[:, :draws]
    variance = max(1 - observed.var(axis=1).mean(), _LEAST_VARIANCE_SHARE)
    return np.r_[
        np.square(observed.mean(axis=1)).sum() / variance, np.square(standard[:, draws:]).sum(axis=0)
    ]


def _tail_areas(statistics: Floats, df: Ints) -> Floats:
    """Of a χ² that is scaled to the replicates' variance, where that is larger (Satterthwaite, 1946)."""
    mean = df[:, None]
    scale = np.maximum(np.square(statistics[:, 1:] - mean).mean(axis=1, keepdims=True) / (2 * mean), 1)
    return special.chdtrc(mean / scale, statistics / scale)
