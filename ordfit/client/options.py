"""The keyword arguments that describe a model, a file or a question. The service checks them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

from ordfit.client.records import Label

Data = Any
"""A pandas or Polars frame, a dict of columns, a list of rows, a file's path, or a data set or its id."""

Family = Literal["cumulative", "sratio", "cratio", "acat"]
Link = Literal["logit", "probit", "cloglog", "loglog", "cauchit"]
Method = Literal["nuts", "ml"]
Thresholds = Literal["flexible", "equidistant", "symmetric"]
Coding = Literal["treatment", "sum"]
Missing = Literal["refuse", "drop"]
Scale = Literal["probability", "cumulative", "conditional", "latent", "exceedance", "mean", "quantile"]
Groups = Literal["conditional", "zero", "marginal"]
TermTests = Literal["wald", "likelihood_ratio"]
Measure = Literal["difference", "ratio", "odds_ratio", "superiority", "win_odds"]
Adjustment = Literal["none", "holm", "tukey"]
Scheme = Literal["pairwise", "reference"]
PaperFormat = Literal["markdown", "latex", "html", "csv"]
FilePart = Literal["observed_data", "log_likelihood", "replicates"]
Separator = Literal["comma", "semicolon", "tab", "pipe", "space"]
Decimal = Literal["point", "comma"]


class SamplerOptions(TypedDict, total=False):
    algorithm: Literal["nuts", "auto"]
    chains: int
    draws: int
    warmup: int
    seed: int
    adapt_delta: float
    max_treedepth: int


class SurveyOptions(TypedDict, total=False):
    weights: str
    strata: str
    cluster: str
    fpc: str


class CrossValidationOptions(TypedDict, total=False):
    folds: int
    seed: int
    by: str


class StackOptions(TypedDict, total=False):
    columns: Required[Sequence[str]]
    item: str
    respondent: str


class ModelOptions(TypedDict, total=False):
    family: Family
    link: Link
    method: Method
    levels: Mapping[str, Iterable[Label]]
    contrasts: Mapping[str, Coding]
    weights: str
    survey: SurveyOptions
    stack: StackOptions | Sequence[str]  # the columns alone will do
    disc: str
    thresholds: Thresholds
    thresholds_by: str
    levels_by: Mapping[Any, Iterable[Label]]
    missing: Missing
    missing_values: Mapping[str, Iterable[Label]]
    keep: Sequence[str]
    priors: Mapping[str, str]
    center: bool
    prior_only: bool
    sampler: SamplerOptions
    seed: int  # short for the sampler's
    interval: float
    test_parallel: bool
    test_terms: TermTests
    quadrature: int
    cross_validation: CrossValidationOptions
    predict: Data
    name: str
    tags: Sequence[str]


class BatchMember(ModelOptions, total=False):
    formula: Required[str]
    data: Required[Data]


class PowerOptions(ModelOptions, total=False):
    hypothesis: Required[str]
    sizes: Required[Iterable[int]]
    group: str
    replicates: int
    alpha: float
    target: float


class FileOptions(TypedDict, total=False):
    separator: Separator
    decimal: Decimal
    encoding: str
    missing: Sequence[Label]
    sheet: str
    header_row: int
    first_row: int
    last_row: int
    name: str


class PredictionOptions(TypedDict, total=False):
    scale: Scale
    probs: Sequence[float]
    cuts: Sequence[float]
    groups: Groups
    draws: int


class EffectsOptions(PredictionOptions, total=False):
    at: Mapping[str, Label] | None
    contrast: Mapping[str, Iterable[Label] | Scheme] | None
    interaction: bool
    measure: Measure
    adjust: Adjustment
    average: bool | Literal["balanced"]
    points: int | None


class ScoringOptions(PredictionOptions, total=False):
    id_columns: Sequence[str]
    intervals: bool
    name: str
    tags: Sequence[str]
