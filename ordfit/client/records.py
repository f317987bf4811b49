"""The service's responses as typed values. Fields that a newer service adds are ignored."""

from typing import Any, Literal

from msgspec import Struct

Label = bool | int | float | str
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Kind = Literal["fit", "scoring", "power"]


class Fault(Struct, frozen=True):
    pointer: str
    detail: str


class Problem(Struct, frozen=True):
    code: str
    detail: str
    errors: list[Fault]


class Notice(Struct, frozen=True):
    """A fit's warning, or a failed job's error."""

    code: str
    message: str


class Progress(Struct, frozen=True):
    phase: str
    fraction: float


class Survey(Struct, frozen=True):
    weights: str | None
    strata: str | None
    cluster: str | None
    fpc: str | None
    stratum_count: int
    cluster_count: int | None
    df: int
    shares: list[float]
    effective_observations: float


class Model(Struct, frozen=True):
    formula: str
    family: str
    link: str
    thresholds: str
    method: str
    prior_only: bool
    interval: float
    categories: list[Label]
    counts: list[int]
    observations: int
    dropped_rows: int
    groups: dict[str, int]
    equation: str
    priors: dict[str, str]
    seed: int | None
    versions: dict[str, str]
    rows: int | None = None  # absent, as are the notes, from a job that version 0.1.0 ran
    notes: list[str] = []
    left_out: list[str] = []
    distinct_values: int | None = None  # of a continuous response, whose categories are intervals
    cuts: list[float] = []
    survey: Survey | None = None
    quadrature: int | None = None


class OddsRatio(Struct, frozen=True):
    estimate: float | None
    lower: float | None
    upper: float | None


class Parameter(Struct, frozen=True):
    """Under NUTS, `estimate` and `se` are the posterior mean and SD."""

    name: str
    label: str | None
    estimate: float | None
    se: float | None
    lower: float | None
    upper: float | None
    median: float | None
    mcse: float | None
    rhat: float | None
    ess_bulk: float | None
    ess_tail: float | None
    p_value: float | None
    odds_ratio: OddsRatio | None
    meaning: str
    odds_ratio_step: float | None = 1.0  # absent from a job of version 0.1.0
    infinite: Literal["+", "-"] | None = None  # under separation, where `estimate` is None


class Diagnostics(Struct, frozen=True):
    converged: bool
    max_rhat: float | None
    min_ess_bulk: float | None
    min_ess_tail: float | None
    divergences: int | None
    treedepth_hits: int | None
    ebfmi: list[float | None] | None
    algorithm: Literal["nuts", "metropolis"] | None = None  # absent from a job of version 0.1.0
    fallback: str | None = None
    acceptance_rate: float | None = None
    proposal_pareto_k: float | None = None


class Loo(Struct, frozen=True):
    elpd: float | None
    se: float | None
    p_loo: float | None
    pareto_k: dict[str, int]
    k_threshold: float


class ParallelTest(Struct, frozen=True):
    term: str
    statistic: float | None
    df: int | None
    p_value: float | None
    reason: str | None
    adjusted_p_value: float | None = None


class JointTest(Struct, frozen=True):
    statistic: float | None
    df: int | float | None
    denominator_df: float | None
    p_value: float | None
    note: str | None


class TermTest(JointTest, frozen=True):
    term: str
    method: str
    nonlinear: JointTest | None


class IntraclassCorrelation(Struct, frozen=True):
    group: str
    estimate: float | None
    se: float | None
    lower: float | None
    upper: float | None
    note: str | None


class RequiredSize(Struct, frozen=True):
    """None where it lies beyond the sizes that were tried."""

    estimate: int | None
    lower: int | None
    upper: int | None


class Result(Struct, frozen=True):
    model: Model
    parameters: list[Parameter]
    diagnostics: Diagnostics
    loo: Loo | None
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    parallel_test: list[ParallelTest] | None
    warnings: list[Notice]
    timings: dict[str, float]
    term_tests: list[TermTest] = []
    intraclass_correlations: list[IntraclassCorrelation] = []
    cv: dict[str, Any] | None = None


class ValueLabel(Struct, frozen=True):
    code: Label
    label: Label


class DatasetColumn(Struct, frozen=True):
    name: str
    type: str
    levels: list[Label] | None
    ordered: bool
    missing: int
    problem: str | None
    title: str | None = None
    note: str | None = None
    suggested_order: list[Label] | None = None
    value_labels: list[ValueLabel] = []
    non_answers: list[Label] = []


class Dataset(Struct, frozen=True):
    """A table that the service has stored. Give it, or its `id`, wherever data is asked for."""

    id: str
    name: str | None
    format: str
    rows: int
    columns: list[DatasetColumn]
    notes: list[str]
