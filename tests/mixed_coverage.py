"""How often 95% intervals hold the truth under maximum likelihood with random effects.

`python -m tests.mixed_coverage [REPLICATES]` prints the table in docs/mixed-models.md.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from ordfit.analysis.comparison.likelihoods import ratio_p_value
from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.errors import FitError, InvalidInput
from ordfit.model.design.encoding import encode_new_rows
from ordfit.results.summaries.refit import refit
from tests.support import oracle
from tests.support.fits import table
from tests.support.mixed import CUTS, codes, graded, grouped, stored
from tests.support.ml import design, named

WITHIN, BETWEEN, CORRELATION = 0.8, 0.5, 0.4
COLUMNS = (
    "Slope within",
    "Slope between",
    "SD",
    "Correlation",
    "Known level",
    "New level",
    "On the boundary",
    "Failed",
)


@dataclass(frozen=True)
class Study:
    name: str
    levels: int
    rows: int
    sd: float
    slope_sd: float = 0.0
    item_sd: float = 0.0
    options: dict = field(default_factory=dict)

    @property
    def formula(self):
        return f"y ~ x + w + (1{' + x' * (self.slope_sd > 0)} | g){' + (1 | item)' * (self.item_sd > 0)}"


STUDIES = (
    Study("22 animals in 8 tanks, SD 0.7", 8, 22, 0.7),
    Study("10 sites of 20, SD 1", 10, 200, 1),
    Study("200 people with 3 rows, SD 1.5", 200, 600, 1.5),
    Study("The same by Laplace's approximation", 200, 600, 1.5, options={"quadrature": 1}),
    Study("40 people with 10 rows, SDs 1 and 0.7", 40, 400, 1, slope_sd=0.7),
    Study("30 people by 20 items, SDs 1 and 0.7", 30, 600, 1, item_sd=0.7),
)


def holds(lower, truth, upper):
    """A null end is an open one."""
    return (lower is None or lower <= truth) and (upper is None or truth <= upper)


def lowest_category_holds(fit, row, truth):
    uncertainty = uncertainty_of(fit)
    found = evaluate(uncertainty, encode_new_rows(fit.model, table([row]), ""), "probability")
    ends = uncertainty.estimates(found.value[0, 0], found.complement[0, 0])
    return holds(ends.lower, truth, ends.upper)


def replicate(study, random):
    item, g = np.divmod(np.arange(study.rows), study.levels)
    x, w = random.normal(size=study.rows), g % 2
    effects = random.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], study.levels)
    intercepts, items = study.sd * effects[:, 0], study.item_sd * random.normal(size=item.max() + 1)
    eta = (WITHIN + study.slope_sd * effects[g, 1]) * x + BETWEEN * w + intercepts[g] + items[item]
    data = {"y": graded(random, eta), "x": x, "w": w, "g": g, "item": item}
    try:
        fit = stored(study.formula, data, **study.options)
    except (FitError, InvalidInput):
        return {"Failed": True}
    found = named(fit.result)
    truths = {
        "Slope within": ("b[x]", WITHIN),
        "Slope between": ("b[w]", BETWEEN),
        "SD": ("sd[g,Intercept]", study.sd),
    }
    if study.slope_sd:
        truths["Correlation"] = "cor[g,Intercept,x]", CORRELATION
    covered = {
        key: holds(found[name].lower, truth, found[name].upper) for key, (name, truth) in truths.items()
    }
    if data["y"].min() == 0:
        known = oracle.probabilities("cumulative", "logit", np.array(CUTS) - intercepts[0] - items[0])[0]
        new = oracle.over_normal("cumulative", "logit", np.array(CUTS), np.hypot(study.sd, study.item_sd))[0]
        covered["Known level"] = lowest_category_holds(fit, {"x": 0, "w": 0, "g": 0, "item": 0}, known)
        covered["New level"] = lowest_category_holds(fit, {"x": 0, "w": 0, "g": -1, "item": -1}, new)
    return covered | {"On the boundary": "boundary" in codes(fit), "Failed": False}


def band_coverage(curve, random):
    """The share of a grid at which the band holds the curve, measured from its mean over that grid."""
    x, grid = random.uniform(size=300), np.linspace(0.05, 0.95, 19)
    fit = stored("y ~ s(x)", {"y": graded(random, curve(x)), "x": x})
    uncertainty = uncertainty_of(fit)
    values = evaluate(
        uncertainty, encode_new_rows(fit.model, table({"x": grid.tolist()}), ""), "latent"
    ).value[0]
    found, truth = uncertainty.estimates(values - values.mean(axis=0)), curve(grid) - curve(grid).mean()
    return np.mean((found.lower <= truth) & (truth <= found.upper))


def rejects_a_true_zero(seed):
    data = grouped(30, 6, sd=0, seed=seed)
    small, large = (design(formula, data) for formula in ("y ~ x", "y ~ x + (1 | g)"))
    gain = refit(large.model, large.cells).log_likelihood - refit(small.model, small.cells).log_likelihood
    return ratio_p_value(2 * gain, 1, "boundary") < 0.05


def main(replicates):
    print(f"| Design | {' | '.join(COLUMNS)} |\n|{'---|' * (1 + len(COLUMNS))}")
    for study in STUDIES:
        random, outcomes = np.random.default_rng(1), defaultdict(list)
        for _ in range(replicates):
            for column, outcome in replicate(study, random).items():
                outcomes[column].append(outcome)
        shares = (f"{np.mean(outcomes[column]):.1%}" if outcomes[column] else "" for column in COLUMNS)
        print(f"| {study.name} | {' | '.join(shares)} |", flush=True)
    curves = {"a wave": lambda x: 1.5 * np.sin(2 * np.pi * x), "a gentle bend": lambda x: 2 * x**2 - 0.7}
    for name, curve in curves.items():
        random = np.random.default_rng(1)
        print(f"The band of {name}: {np.mean([band_coverage(curve, random) for _ in range(replicates)]):.1%}")
    print(f"A true SD of 0 rejected at 5%: {np.mean([*map(rejects_a_true_zero, range(replicates))]):.1%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
