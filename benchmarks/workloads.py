"""The models that are timed, with their peers and targets."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl
from celery.utils.sysinfo import cpu_budget

from benchmarks import datasets
from benchmarks.datasets import curved, flat, simulated
from benchmarks.peers import Rerun, insteval, peer_answer
from tests.support.data import frame

# Every sampler gets these priors, so that the posteriors can be compared.
PRIORS = {"threshold": "normal(0, 5)", "b": "normal(0, 2.5)"}
# What the peers' scripts have. ordfit's default centres a random slope's column, and is easier to sample.
SD_PRIOR = "student_t(3, 0, 2.5)"
DRAWS = 1000  # in each chain
REPEATS = 3  # seeds of a peer that samples, and calls of one that does not
PEER_PATIENCE = 10  # the seconds after which a peer is not run again


@dataclass(frozen=True)
class Workload:
    name: str
    formula: str
    data: Callable[[], pl.DataFrame]
    peers: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)  # further fields of the request
    target: float | None = None  # the least ratio over the fastest peer
    peer_draws: int = DRAWS  # with fewer, a peer's warm-up is not counted and it computes no LOO

    def request(self) -> dict[str, Any]:
        """A job's body, without its data."""
        model = self._model()
        if "priors" in model and re.search(r"\| \w+\)", self.formula):  # it has a group term
            return model | {"priors": model["priors"] | {"sd": SD_PRIOR}}
        return model

    def _model(self) -> dict[str, Any]:
        priors = {} if self.options.get("method") == "ml" else {"priors": PRIORS}
        model = {"formula": self.formula, "family": "cumulative", "link": "logit", "levels": {}}
        return model | priors | self.options

    @property
    def short(self) -> bool:
        return self.peer_draws < DRAWS

    def answers(self, data: pl.DataFrame, rerun: Rerun) -> dict[str, dict[str, Any]]:
        """By peer, of those that have one."""
        if self.options.get("method") == "ml":
            effort = {"calls": REPEATS}
        else:
            seeds = [1] if self.short else list(range(1, REPEATS + 1))
            effort = {"seeds": seeds, "draws": self.peer_draws, "short": self.short}
        task = self._model() | effort | {"cores": cpu_budget().count, "patience": PEER_PATIENCE}
        return {peer: answer for peer in self.peers if (answer := peer_answer(peer, task, data, rerun))}


def additive(predictors: int = 10) -> str:
    return "y ~ " + " + ".join(f"x{j + 1}" for j in range(predictors))


BAMBI, BRMS, BOTH = ("Bambi",), ("brms",), ("Bambi", "brms")
PROBIT, ML = {"link": "probit"}, {"method": "ml"}
LAPLACE = ML | {"quadrature": 1}
UNDERSTANDING = {"understanding": ["Nothing", "A little", "More or less", "Something", "Everything"]}

TEN, THREE = additive(), additive(3)
WINE = "rating ~ temperature + contact + factor(bottle) + (1 | judge)"
SOUP = "sureness ~ product + (1 + product | respondent)"
PANEL = "y ~ x + (1 | person)"
INSTEVAL = "rating ~ service + (1 | student) + (1 | lecturer)"

_soup, _n10k, _usual = partial(frame, "soup"), partial(flat, 10_000), partial(simulated, 1000, 3, seed=7)

SAMPLING = (
    Workload("wine", WINE, partial(frame, "wine"), BOTH),
    Workload("reading", "understanding ~ read", partial(frame, "reading"), BOTH, {"levels": UNDERSTANDING}),
    Workload("soup", SOUP.replace("|", "||"), _soup, BOTH, PROBIT),
    Workload("soup, correlated", SOUP, _soup, BRMS, PROBIT),  # Bambi fits no correlations
    Workload("n10k", TEN, _n10k, BOTH),
    Workload("n10k sratio", TEN, _n10k, BOTH, {"family": "sratio"}),
    Workload(
        "experiment",
        "y ~ a * b + (1 + a * b | person) + (1 + a * b | item)",
        datasets.experiment,
        BRMS,
        target=100,
    ),
    Workload("panel", PANEL, datasets.panel, BAMBI, target=25),
    Workload(
        "waves",
        "y | weights(n) ~ 1 + (1 | country) + (1 | wave)",
        datasets.waves,
        BRMS,  # Bambi takes no counts
        {"priors": {"threshold": PRIORS["threshold"]}},
        peer_draws=200,
    ),
    Workload("n100k", TEN, partial(flat, 100_000), BAMBI, peer_draws=200),
    Workload("insteval", INSTEVAL, insteval, BAMBI, peer_draws=200),
)

LARGEST = (
    Workload("n1m", TEN, partial(flat, 1_000_000), BAMBI, peer_draws=100),
    # Bambi asks for 56 GB here: a dense matrix of rows by people.
    Workload("panel50k", PANEL, partial(datasets.panel, 50_000), BRMS, peer_draws=100),
)


def _term(name: str, formula: str, priors: dict[str, str] | None = None, **options: str) -> Workload:
    return Workload(name, formula, curved, BRMS, options | {"priors": PRIORS | (priors or {})}, target=10)


def _named_bands() -> pl.DataFrame:
    """brms takes thresholds by a factor, and not by a number."""
    return curved().with_columns(band=pl.format("band{}", "band"))


TERMS = (
    _term("mo()", "y ~ x1 + mo(band)"),
    _term("s()", "y ~ x1 + s(x2)"),
    _term("ns()", "y ~ x1 + ns(x2, 4)"),
    _term("poly()", "y ~ x1 + poly(x2, 3)"),
    _term("cs()", "y ~ x2 + cs(x1)", {"b_cs": PRIORS["b"]}),
    replace(_term("thresholds by group", "y | thres(gr = band) ~ x1 + x2"), data=_named_bands),
    _term("equidistant thresholds", "y ~ x1 + x2", thresholds="equidistant"),
    _term("disc", "y ~ x1 + x2", {"b_disc": "normal(0, 0.5)"}, disc="x1"),
    _term("group term in disc", "y ~ x1 + (1 | site)", {"sd_disc": "normal(0, 0.5)"}, disc="(1 | site)"),
)

_hundred = partial(simulated, 3000, 3, 100, seed=5)

SHAPES = (
    Workload("50 rows", THREE, partial(simulated, 50, 3, seed=2), BAMBI),
    Workload("2 categories", THREE, partial(simulated, 1000, 3, 2, seed=3), BAMBI),
    Workload("11 categories", THREE, partial(simulated, 1000, 3, 11, seed=4), BAMBI),
    Workload("100 categories", THREE, _hundred, BOTH, peer_draws=200),
    Workload("100 categories, sratio", THREE, _hundred, BAMBI, {"family": "sratio"}, peer_draws=200),
    Workload("1 predictor", additive(1), partial(simulated, 1000, 1, seed=6), BAMBI),
    Workload("200 predictors", additive(200), partial(simulated, 3000, 200, seed=6), BRMS),
    Workload("correlated, badly scaled", THREE, datasets.badly_scaled, BAMBI),
    Workload("rare categories", THREE, datasets.rare_categories, BAMBI),
    Workload("probit", THREE, _usual, BAMBI, PROBIT),
    Workload("sratio, cloglog", THREE, _usual, BAMBI, {"family": "sratio", "link": "cloglog"}),
    Workload("acat, probit", THREE, _usual, BRMS, {"family": "acat", "link": "probit"}),
    Workload("cratio, cauchit", THREE, _usual, BRMS, {"family": "cratio", "link": "cauchit"}),
    Workload("1,000 groups of 2", "y ~ x1 + (1 | g1)", partial(simulated, 2000, 1, 5, [1000], 8), BAMBI),
    Workload("3 groups of 700", "y ~ x1 + (1 | g1)", partial(simulated, 2100, 1, 5, [3], 9), BAMBI),
)

MAXIMUM_LIKELIHOOD = (
    Workload("n100k", TEN, partial(flat, 100_000), ("lrm", "orm", "clm", "statsmodels"), ML, target=4),
    Workload("n1m", TEN, partial(flat, 1_000_000), ("lrm", "orm"), ML, target=4),
    Workload("continuous", TEN, partial(flat, 20_000, continuous=True), ("orm",), ML, target=2),
    Workload(
        "survey",
        TEN,
        datasets.survey,
        ("svyolr",),
        ML | {"survey": {"weights": "w", "cluster": "cluster"}},
        target=10,
    ),
)

MIXED = (
    Workload("soup", SOUP, _soup, ("clmm",), LAPLACE | PROBIT, target=20),
    Workload(
        "experiment",
        "y ~ a * b + (1 + a | person) + (1 + a | item)",
        datasets.experiment,
        ("clmm",),
        LAPLACE,
        target=20,
    ),
    Workload("panel", PANEL, datasets.panel, ("clmm",), LAPLACE, target=100),
    Workload("insteval", INSTEVAL, insteval, ("clmm",), LAPLACE, target=30),
)
