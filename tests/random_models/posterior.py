"""Judges a Bayesian job on a random small model by numerical integration of the posterior that it states.

A converged fit is right if the share of its draws below each of several true quantiles is within Monte
Carlo error, for each slope and SD.
"""

import re
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

from tests.random_models.integration import marginals
from tests.random_models.verdicts import Outcome, Verdict
from tests.support import oracle
from tests.support.jobs import finished
from tests.support.posteriors import draws, parameters

LEVELS = np.array([0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975])
ERRORS = 4.5  # a right sampler misses this many Monte Carlo errors about once in 15,000 models
INTEGRATION_ERROR = 0.02  # relative to a tail's mass
SHAPES = {  # the formula, `disc`, and how often it is drawn
    "slope": ("y ~ x", None, 0.56),
    "two slopes": ("y ~ x + z", None, 0.14),
    "disc": ("y ~ x", "z", 0.1),
    "groups": ("y ~ 1 + (1 | g)", None, 0.14),
    "slope and groups": ("y ~ x + (1 | g)", None, 0.06),
}
EFFECT_NODES = np.linspace(-5.5, 5.5, 45)


@dataclass
class Case:
    """Counts of each category at a few distinct rows. Columns are standard; the request shifts and scales."""

    seed: int
    request: dict
    columns: dict
    counts: np.ndarray  # (rows, categories)
    units: dict = field(default_factory=dict)
    is_typical: np.ndarray = None

    def __str__(self):
        return (
            f"seed {self.seed}: { {name: value for name, value in self.request.items() if name != 'data'} }"
        )


def random_case(seed, algorithm="nuts"):
    random = np.random.default_rng(seed)
    shape = random.choice(list(SHAPES), p=[share for *_, share in SHAPES.values()])
    formula, disc, _ = SHAPES[shape]
    family, link = str(random.choice(oracle.FAMILIES)), str(random.choice([*oracle.DISTRIBUTIONS, "cauchit"]))
    categories, rows = (random.integers(2, 4) if shape == "slope" else 2), random.integers(5, 11)
    columns = {"x": random.normal(size=rows).round(3)} if "x" in formula else {}
    eta = columns.get("x", np.zeros(rows)) * random.choice([0, 0.5, -1.5, 3])
    if shape == "two slopes":
        columns["z"] = (random.choice([0, 1, 4]) * columns["x"] + random.normal(size=rows)).round(3)
        columns["z"] /= columns["z"].std()
        eta += random.choice([0, 1]) * columns["z"]
    if shape == "disc":
        columns["z"] = np.arange(rows) % 2 * 1.0
        eta *= np.exp(columns["z"] * random.normal())
    if "g" in formula:
        columns["g"] = np.arange(rows) // (1 + ("x" in formula))
        eta += random.choice([0, 0.5, 1.5]) * random.normal(size=rows)[columns["g"]]
    shares = oracle.probabilities(family, link, np.linspace(-1, 1, categories + 1)[1:-1] * 2 - eta[:, None])
    shares = 0.96 * shares.clip(0) + 0.04 / categories
    counts = random.multinomial(random.choice([2, 6, 20] if "g" in formula else [2, 8, 40]), shares)
    is_typical = np.ones(rows, bool)
    if shape == "slope" and random.random() < (0.6 if link == "cauchit" else 0.15):
        for row in range(random.integers(1, 3)):
            columns["x"][row] = random.choice([-1, 1]) * random.choice([12.3, 61.7, 410.9])
            counts[row], is_typical[row] = np.eye(categories)[random.integers(categories)], False
    counts[-1] += counts.sum(axis=0) == 0

    slopes = [name for name in "xz" if name in formula]
    units = {name: float(random.choice([1, 1, 1e-4, 3e4])) for name in slopes}
    data = {name: np.repeat(values, categories) for name, values in columns.items()}
    data |= {name: (data[name] + random.choice([0, 0, 2000])) * units[name] for name in slopes}
    data |= {"y": np.tile(np.arange(categories), rows), "n": counts.ravel()}
    request = {"formula": formula, "family": family, "link": link, "disc": disc, "weights": "n"}
    request |= {"priors": _priors(random, formula, units), "sampler": {"seed": seed, "algorithm": algorithm}}
    request |= {"missing_values": {name: [] for name in columns}}
    request["data"] = {name: values.tolist() for name, values in data.items()}
    return Case(seed, request, columns, counts, units, is_typical)


def _priors(random, formula, units):
    """The defaults, or priors that may well contradict the data."""
    priors = {"threshold": "normal(0, 4)"} if random.random() < 0.3 else {}
    for name, unit in units.items():
        if random.random() < 0.55:
            start = random.choice(["student_t(3, ", "student_t(10, ", "cauchy(", "normal(", "logistic("])
            location, scale = random.choice([0, 0, 2.5]), random.choice([0.003, 0.03, 0.3])
            priors[f"b[{name}]"] = f"{start}{location / unit:.6g}, {scale / unit:.6g})"
    if "g" in formula and random.random() < 0.6:
        narrow = ["cauchy(0, 0.003)", "student_t(5, 0, 0.03)", "normal(0, 0.1)", "lognormal(-4, 1)"]
        priors["sd"] = str(random.choice([*narrow, "exponential(10)"]))
    return priors


def _distribution(text):
    name, arguments = re.fullmatch(r"(\w+)\((.*)\)", text).groups()
    return {
        "normal": stats.norm,
        "student_t": stats.t,
        "cauchy": stats.cauchy,
        "logistic": stats.logistic,
        "spacing": lambda location, scale: stats.t(3, location, scale),  # of the middle threshold
        "exponential": lambda rate: stats.expon(scale=1 / rate),
        "lognormal": lambda location, scale: stats.lognorm(scale, scale=np.exp(location)),
    }[name](*map(float, arguments.split(",")))


def _outlier_weights(column, counts):
    """In the means at which `spacing` applies: (6 / d)² at d median absolute deviations of the cells."""
    cells = np.repeat(column, np.count_nonzero(counts, axis=1))
    median = np.quantile(cells, 0.5, method="higher")
    deviation = np.quantile(np.abs(cells[cells != median] - median), 0.5, method="lower")
    return (6 / np.maximum(np.abs(column - median) / deviation, 6)) ** 2


class Posterior:
    """Of the slopes in standard units, `b_disc` and the SD; and inside them, of the thresholds at the mean
    row, as their middle and their gap (its logarithm, if it must be positive).
    """

    def __init__(self, case, priors):
        self.case, self.is_spaced = case, priors["threshold[1]"].startswith("spacing")
        self.threshold_prior = _distribution(priors["threshold[1]"])
        self.priors = {name: _distribution(text) for name, text in priors.items() if "threshold" not in name}
        self.units = [case.units.get(name[2:-1], 1) for name in self.priors]
        self.is_ordered = case.request["family"] == "cumulative"
        weights = case.counts.sum(axis=1)
        x = np.array([case.columns[name] for name in case.units]).reshape(-1, len(weights)).T
        if self.is_spaced and case.units:
            weights = weights * np.min([_outlier_weights(column, case.counts) for column in x.T], axis=0)
        self.x = x - weights @ x / weights.sum()

    def axes(self):
        coarse = len(self.priors) > 1
        for (name, prior), unit in zip(self.priors.items(), self.units, strict=True):
            near = prior.ppf(np.linspace(0.5 * name.startswith("sd"), 1, 7 if coarse else 41)[1:-1]) * unit
            centre, scale = np.median(near), np.ptp(near)
            if name.startswith("sd"):
                yield np.unique([0, *near, *np.geomspace(1e-3, 60, 18 if coarse else 60)])
            elif name.startswith("b_disc"):
                yield np.sinh(np.linspace(-3.5, 3.5, 25))
            else:
                sides = np.array([[-1], [1]])
                tails = centre + sides * np.geomspace(scale, 300, 9 if coarse else 50)
                small = sides * np.geomspace(1e-4, 1, 0 if coarse else 30)
                yield np.unique(
                    [*near, *tails.flat, *small.flat, *np.sinh(np.linspace(-3, 3, 25 if coarse else 121))]
                )

    def starts(self, outer):
        eta = outer[:, : self.x.shape[1]] @ self.x.T
        middles = np.column_stack([eta, np.median(eta[:, self.case.is_typical], axis=1)])[..., None]
        return middles if self.case.counts.shape[1] == 2 else np.concatenate([middles, 0 * middles + 0.5], -1)

    def log_density(self, outer, inner):
        case, slopes = self.case, self.x.shape[1]
        total = sum(p.logpdf(outer[:, [j]] / self.units[j]) for j, p in enumerate(self.priors.values()))
        thresholds = inner
        if inner.shape[-1] == 2:
            gap = np.exp(inner[..., 1]) if self.is_ordered else inner[..., 1]
            thresholds = inner[..., :1] + gap[..., None] * [-0.5, 0.5]
            total = total + inner[..., 1] * self.is_ordered
            if self.is_spaced:
                total = total + stats.t.logpdf(gap, 3, 0, 20 if self.is_ordered else 5)
        total = total + self.threshold_prior.logpdf(inner[..., :1] if self.is_spaced else thresholds).sum(-1)

        distances = thresholds[:, :, None] - (outer[:, :slopes] @ self.x.T)[:, None, :, None]
        if case.request["disc"]:
            distances = distances * np.exp(outer[:, -1:] * case.columns["z"])[:, None, :, None]
        if "g" not in case.columns:
            return total + self._log_likelihoods(distances).sum(axis=-1)
        # Each level's likelihood is smooth in its effect, so a fixed grid of effects serves for any SD.
        sd = np.maximum(outer[:, -1], 1e-9)[:, None]
        half_width = np.minimum(np.arcsinh(6 * sd / 3), np.arcsinh(100))
        steps = half_width * EFFECT_NODES / EFFECT_NODES[-1]
        effects = 3 * np.sinh(steps)
        log_weights = special.log_softmax(stats.norm.logpdf(effects / sd) + np.log(np.cosh(steps)), axis=1)
        by_row = self._log_likelihoods(distances[:, :, None] - effects[:, None, :, None, None])
        by_level = by_row @ np.eye(case.columns["g"].max() + 1)[case.columns["g"]]
        return total + special.logsumexp(by_level + log_weights[:, None, :, None], axis=2).sum(axis=-1)

    def _log_likelihoods(self, distances):
        """By row. Two categories keep both tails exact; three are mirrored where the upper tail is small."""
        request, counts = self.case.request, self.case.counts
        f = oracle.DISTRIBUTIONS[request["link"]]
        mirrored = request["family"] in ("cratio", "acat")
        low, high = (
            (f._sf(-distances), f._cdf(-distances)) if mirrored else (f._cdf(distances), f._sf(distances))
        )
        if counts.shape[1] == 2:
            shares = [low[..., 0], high[..., 0]]
        elif self.is_ordered:
            between = np.where(low[..., 0] < 0.5, low[..., 1] - low[..., 0], high[..., 0] - high[..., 1])
            shares = [low[..., 0], between, high[..., 1]]
        else:
            first = low[..., 0] * (low[..., 1] if request["family"] == "acat" else 1)
            shares = [first, high[..., 0] * low[..., 1], high[..., 0] * high[..., 1]]
            shares = [share / sum(shares) for share in shares]
        return sum(np.log(np.fmax(share, 1e-300)) * n for share, n in zip(shares, counts.T, strict=True))


def check(http, seed, algorithm="nuts"):
    case = random_case(seed, algorithm)
    response = http.post("/v1/jobs", json=case.request)
    if response.status_code == 422:
        return case, Verdict(Outcome.DECLINED, response.text)
    job = finished(http, response.raise_for_status().json()["id"])
    if job["status"] != "succeeded":
        return case, Verdict(Outcome.WRONGLY_REFUSED, str(job["error"]))
    if not job["result"]["diagnostics"]["converged"]:
        return case, Verdict(Outcome.DECLINED, "not converged")
    posterior = Posterior(case, job["result"]["model"]["priors"])
    sampled, summaries = draws(http, job, parameters=list(posterior.priors)), parameters(job)
    # A coarse grid is quick, and nearly always enough. A thin ridge needs a finer one.
    for fineness in (1, 4, 16):
        if not (fault := _fault(posterior, sampled, summaries, fineness)):
            return case, Verdict(Outcome.RIGHT)
    return case, Verdict(Outcome.WRONG, fault)


def _fault(posterior, sampled, summaries, fineness):
    axes = [
        np.interp(np.arange(fineness * len(a)) / fineness, np.arange(len(a)), a) for a in posterior.axes()
    ]
    exact = marginals(posterior.log_density, posterior.starts, [np.unique(axis) for axis in axes])
    for name, unit, (axis, cdf) in zip(posterior.priors, posterior.units, exact, strict=True):
        shares = (sampled[name][:, None] * unit <= np.interp(LEVELS, cdf, axis)).mean(axis=0)
        ess = min(summaries[name]["ess_bulk"], summaries[name]["ess_tail"])
        allowed = ERRORS * np.sqrt(LEVELS * (1 - LEVELS) / ess) + INTEGRATION_ERROR * np.minimum(
            LEVELS, 1 - LEVELS
        )
        if (np.abs(shares - LEVELS) > allowed).any():
            return f"{name} has {shares.round(3)} of its draws below {LEVELS}"
    return None
