"""Score tests of additions to a survey's model, with Rao and Scott's second-order correction.

The weighted efficient score T is standardised as if the weights were counts. With Δ its design-based
covariance, T′T is about tr Δ times an F on (tr Δ)² / tr Δ² degrees of freedom (Rao, Scott and Skinner 1998).
Δ is never inverted, so a test may be wider than the design's degrees of freedom.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ordfit.analysis.checks.covariate_patterns import CovariatePatterns
from ordfit.analysis.checks.score_tests import Coefficients, ScoreTests, StackedCoefficients, inverse_root
from ordfit.arrays import Floats
from ordfit.inference.linearisation import SamplingUnits
from ordfit.likelihood.collapse import totals
from ordfit.model.design.design import Design


def survey_score_tests(
    design: Design,
    rows: CovariatePatterns,
    probability: Floats,
    scores: Floats,
    estimated: Sequence[Coefficients],
    additions: Sequence[Coefficients],
) -> ScoreTests:
    """`probability` is (categories, rows) at the estimate, and `scores` (directions, categories, rows)."""
    stack, is_tested = StackedCoefficients([*estimated, *additions]), rows.of_row >= 0
    each = np.einsum("pkr,qkr,kr->pqr", scores, scores, probability)  # one observation's information
    standardisers = _standardisers(
        stack, stack.information(each * rows.counts.sum(axis=0), slice(None)), len(estimated)
    )
    standardiser = np.hstack(standardisers)

    category, row = np.nonzero(rows.counts)
    kind = np.full(rows.counts.shape, -1)
    kind[category, row] = np.arange(len(row))

    def standard_scores(some: slice) -> Floats:
        by_direction = scores[:, category[some], row[some]]
        return (stack.columns[:, row[some]] * by_direction[stack.direction]).T @ standardiser

    kind_of_row = np.where(is_tested, kind[design.cells.y[design.cell_of_kept], rows.of_row], -1)
    by_design = SamplingUnits(design).covariance(
        kind_of_row, len(row), standard_scores, standardiser.shape[1]
    )
    squares = totals(rows.of_row[is_tested], design.squared_weights[is_tested], len(rows))
    independent = standardiser.T @ stack.information(each * squares, slice(None)) @ standardiser
    by_row = np.einsum("pkr,kr->pr", scores, rows.counts)
    total = np.array([column @ by_row[p] for column, p in zip(stack.columns, stack.direction, strict=True)])
    total = total @ standardiser

    df = np.array([own.shape[1] for own in standardisers], np.int64)
    statistic, p_value = np.zeros(len(df)), np.ones(len(df))
    for test in np.flatnonzero(df):
        own = slice(df[:test].sum(), df[: test + 1].sum())
        # Sparse rows can show almost no variance by chance, so independent responses set its floor.
        covariance = max(by_design[own, own], independent[own, own], key=np.trace)
        ratio = total[own] @ total[own] / np.trace(covariance)
        shape = np.trace(covariance) ** 2 / (covariance**2).sum()
        statistic[test] = ratio * df[test]
        p_value[test] = special.fdtrc(shape, shape * design.model.design_df, ratio)
    return ScoreTests(statistic, df, p_value, np.empty((len(df), 0)), estimates_p_value=1.0)


def _standardisers(stack: StackedCoefficients, information: Floats, estimated: int) -> list[Floats]:
    """For each addition, (coefficients, its df): takes all the scores to its standardised efficient score."""
    own = slice(0, stack.places[estimated - 1].stop)
    whitening = inverse_root(information[own, own], np.diag(information)[own])
    loadings, found = information[:, own] @ whitening, []
    for block in stack.places[estimated:]:
        variance = information[block, block]
        root = inverse_root(variance - loadings[block] @ loadings[block].T, np.diag(variance))
        standardiser = np.zeros((len(information), root.shape[1]))
        standardiser[block], standardiser[own] = root, -whitening @ loadings[block].T @ root
        found.append(standardiser)
    return found
