"""The methods of fitting: what each can do, and what its results are called."""

from dataclasses import dataclass
from typing import Literal

MethodName = Literal["nuts", "ml"]
AlgorithmName = Literal["nuts", "auto"]
TermTestName = Literal["wald", "likelihood_ratio"]


@dataclass(frozen=True)
class Method:
    title: str  # follows "fitted by"
    has_priors: bool  # so it takes `priors` and `prior_only`, and can fit what the data leave undetermined
    has_draws: bool  # and with them R-hat and LOO; otherwise it has a covariance matrix, p-values and AIC
    tests_parallel_slopes: bool
    estimate: str  # the headings of a table of parameters
    uncertainty: str
    interval: str


METHODS: dict[MethodName, Method] = {
    "nuts": Method(
        title="Bayesian sampling",
        has_priors=True,
        has_draws=True,
        tests_parallel_slopes=False,
        estimate="Mean",
        uncertainty="SD",
        interval="credible interval",
    ),
    "ml": Method(
        title="maximum likelihood",
        has_priors=False,
        has_draws=False,
        tests_parallel_slopes=True,
        estimate="Estimate",
        uncertainty="SE",
        interval="confidence interval",
    ),
}
