"""The result of a power job."""

from ordfit.results.record import Number, Record
from ordfit.results.schema import FitWarning


class PowerAtSize(Record):
    """The replicates of one size. Bias and coverage are those of the fits that did not fail."""

    size: int
    observations: float
    """In a replicate, on average."""
    power: float
    """The share of replicates in which the test was significant. A failed fit counts as not significant."""
    mcse: float
    """The Monte Carlo standard error of `power`."""
    lower: float
    """With `upper`, Wilson's 95% interval for `power`."""
    upper: float
    mean_estimate: Number
    bias: Number
    bias_mcse: Number
    empirical_se: Number
    """The SD of the estimates."""
    mean_se: Number
    """The root mean square of their standard errors."""
    coverage: Number
    """The share of intervals that hold `true_value`."""
    unconverged: int = 0
    """Fits that missed the sampler's criteria of convergence. They count as the others do."""
    failed: int
    failures: dict[str, int]
    """The failed fits by their error's code."""


class RequiredSize(Record):
    """Interpolated between the sizes that were tried, and null beyond them."""

    estimate: int | None
    lower: int | None
    """With `upper`, a 95% interval for the Monte Carlo error."""
    upper: int | None


class PowerResult(Record):
    summary: str
    hypothesis: str
    true_value: float
    """Of the hypothesis's left side minus its right."""
    method: str
    alpha: float
    interval: float
    """The level of the intervals whose `coverage` is given."""
    replicates: int
    """At each size."""
    seed: int
    group: str | None
    unit: str
    """What the sizes count, in words."""
    parameters: dict[str, float]
    """The true values."""
    items: list[PowerAtSize]
    """By increasing size."""
    target: float
    required_size: RequiredSize
    """At which the power reaches `target`."""
    notes: list[str]
    warnings: list[FitWarning]
