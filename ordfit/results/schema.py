"""The result of a job, as its caller reads it.

Results are stored as JSON and must open in every later release: a new field needs a default.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from ordfit.data.labels import Label
from ordfit.families.structure import FamilyName, LinkName, ThresholdStructure
from ordfit.inference.multiplicity import holm
from ordfit.results.record import Number as Number
from ordfit.results.record import Record as Record
from ordfit.results.record import finite
from ordfit.results.scores import CrossValidation


class SurveySummary(Record):
    """A survey's design, by the names of its columns, and what of it the fitted rows cover."""

    weights: str | None
    strata: str | None
    cluster: str | None
    fpc: str | None
    stratum_count: int
    cluster_count: int | None
    df: int
    """Of every test and interval: the clusters, or else the observations, less the strata."""
    shares: list[float]
    """The weighted share of each category."""
    effective_observations: float
    """As many equal weights would give a mean the same precision, clusters and strata aside (Kish)."""


class ModelSummary(Record):
    """The model that was fitted."""

    formula: str
    family: FamilyName
    link: LinkName
    thresholds: ThresholdStructure
    thresholds_by: str | None = None
    method: str
    prior_only: bool = False
    interval: float
    """The level of every credible or confidence interval."""
    categories: list[Label]
    counts: list[int]
    """The observations in each category."""
    distinct_values: int | None = None
    """Of a continuous response, which was fitted with a threshold between every two. Its `categories` are
    intervals, and `parameters` has only the thresholds between those."""
    cuts: list[float] = Field(default_factory=list)
    """The values at which those intervals end, each included in the interval below it."""
    observations: int
    """Rows used, each as many times as its weight."""
    rows: int | None = None
    """The rows that stand for those observations. Null for a job of version 0.1.0."""
    dropped_rows: int = 0
    """Rows left out under `missing: drop`."""
    notes: list[str] = Field(default_factory=list)
    """How the data was read: a file's sheet, encoding and decimal mark, and what each marker matched."""
    groups: dict[str, int] = Field(default_factory=dict)
    """The number of levels of each grouping."""
    left_out: list[str] = Field(default_factory=list)
    """The coefficients that an interaction's empty cells leave undetermined, and that were not fitted."""
    survey: SurveySummary | None = None
    equation: str
    priors: dict[str, str] = Field(default_factory=dict)
    """The prior that each parameter got. Empty for maximum likelihood."""
    quadrature: int | None = None
    """Under `ml` with random effects: the points of adaptive quadrature. 1 is Laplace's approximation."""
    seed: int | None = None
    versions: dict[str, str] = Field(default_factory=dict)


class OddsRatio(Record):
    estimate: Number
    lower: Number
    upper: Number


class Summary(Record):
    """One parameter. Under `nuts`, `estimate` and `se` are the posterior mean and SD."""

    name: str
    estimate: Number
    se: Number
    lower: Number
    upper: Number
    median: Number = None
    mcse: Number = None
    """The Monte Carlo standard error of the mean."""
    rhat: Number = None
    ess_bulk: Number = None
    ess_tail: Number = None

    def absolute_z(self) -> float:
        """Its distance from zero, in standard errors."""
        return abs(self.estimate) / self.se if self.estimate and self.se else 0


class ParameterSummary(Summary):
    """One parameter other than a random effect."""

    label: str | None = None
    """For a threshold or a `b_cs`, the categories on either side, as `unlikely|somewhat likely`. For a
    `simplex`, the levels on either side of its step."""
    infinite: Literal["+", "-"] | None = None
    """Under separation, the infinity at which the likelihood is highest. `estimate` and `se` are then null,
    as is the interval's end on that side. All are null, with this, where the data leave it free."""
    p_value: Number = None
    odds_ratio: OddsRatio | None = None
    """For `b` and `b_cs` under the logit link, without `disc`, for one unit. Null for a spline."""
    odds_ratio_step: float | None = 1.0
    """The units for which the odds ratio is best read, by raising it to this power: 10,000 of an income in
    dollars. Null where there is none, or where it means nothing alone, as for a column of `poly()`."""
    meaning: str


class SamplerRun(Record):
    """One run of the sampler: its settings and how it fared."""

    chains: int
    draws: int
    """In each chain."""
    warmup: int
    adapt_delta: float | None = None
    """Null for Metropolis chains, as is `max_treedepth`."""
    max_treedepth: int | None = None
    converged: bool
    max_rhat: Number
    min_ess_bulk: Number
    min_ess_tail: Number
    max_effect_rhat: Number = None
    """Over the random effects, as is `min_effect_ess`."""
    min_effect_ess: Number = None
    divergences: int
    multimodal: bool = False
    """Whether the posterior has several modes, between which the chains did not move freely."""
    seconds: float


class Diagnostics(Record):
    """Whether the fit can be trusted. For maximum likelihood only `converged` and `iterations` are set."""

    converged: bool
    """Under `nuts`: R-hat at most 1.01, bulk and tail ESS at least 400, and no divergences; for random
    effects 1.03 and 100; and no mode that the chains miss."""
    max_rhat: Number = None
    min_ess_bulk: Number = None
    min_ess_tail: Number = None
    divergences: int | None = None
    treedepth_hits: int | None = None
    ebfmi: list[Number] | None = None
    """For each chain."""
    algorithm: Literal["nuts", "metropolis"] | None = None
    """The one that made the draws. Absent from a job of version 0.1.0, which had only NUTS."""
    fallback: str | None = None
    """Why `sampler.algorithm` `auto` ran NUTS."""
    acceptance_rate: Number = None
    """Of Metropolis chains."""
    proposal_pareto_k: Number = None
    """Of the importance weights of Metropolis chains' proposals."""
    runs: list[SamplerRun] = Field(default_factory=list)
    """Every run of that algorithm, in order. The result comes from the last."""
    iterations: int | None = None
    """The steps that the optimiser took."""


class ParetoCounts(Record):
    """Observations by their Pareto k."""

    good: int
    bad: int
    """Above `k_threshold`, and at most 1."""
    very_bad: int
    """Above 1."""


class Loo(Record):
    """Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""

    elpd: Number
    se: Number
    p_loo: Number
    pareto_k: ParetoCounts
    k_threshold: float = 0.7
    """The largest good k: 0.7, or less with fewer than 2,155 draws."""


class ParallelTest(Record):
    """Whether one term's slope is the same at every threshold: by likelihood ratio, or a survey's by Wald."""

    term: str
    statistic: Number
    df: int | None
    p_value: Number
    reason: str | None = None
    """Why the test could not be made."""
    adjusted_p_value: Number = None
    """Allows for the number of terms that were tested, by Holm's method."""


def with_adjusted_p_values(tests: Sequence[ParallelTest]) -> list[ParallelTest]:
    adjusted = holm(np.array([test.p_value for test in tests], float)).tolist()
    return [
        test.model_copy(update={"adjusted_p_value": finite(p)})
        for test, p in zip(tests, adjusted, strict=True)
    ]


class JointTest(Record):
    """A test of several restrictions at once."""

    statistic: Number = None
    """Chi-square."""
    df: int | float | None = None
    """For a penalised spline, effective degrees of freedom."""
    denominator_df: Number = None
    """Under a survey design, that of the F distribution which gives the p-value."""
    p_value: Number = None
    note: str | None = None


class TermTest(JointTest):
    """The Type II test of a term: after every other term, except the interactions that contain it."""

    term: str
    method: Literal["wald", "likelihood_ratio", "posterior_wald"]
    """`posterior_wald` treats the draws' mean and covariance as an estimate and its covariance."""
    nonlinear: JointTest | None = None
    """For a spline or a polynomial, the test that a straight line would do."""


class IntraclassCorrelation(Record):
    """A grouping's share of the latent variance that the predictors leave."""

    group: str
    estimate: Number = None
    se: Number = None
    lower: Number = None
    upper: Number = None
    note: str | None = None


class FitWarning(Record):
    code: str
    message: str
    """What is wrong, and what to change."""


class Result(Record):
    model: ModelSummary
    parameters: list[ParameterSummary]
    """All but the random effects."""
    diagnostics: Diagnostics
    loo: Loo | None = None
    cv: CrossValidation | None = None
    log_likelihood: Number = None
    aic: Number = None
    bic: Number = None
    parallel_test: list[ParallelTest] | None = None
    term_tests: list[TermTest] = Field(default_factory=list)
    """Empty under `prior_only`, and for a job of version 0.1.0."""
    intraclass_correlations: list[IntraclassCorrelation] = Field(default_factory=list)
    """For each grouping that has an intercept."""
    warnings: list[FitWarning] = Field(default_factory=list)
    timings: dict[str, float] = Field(default_factory=dict)
    """Seconds, by phase."""
