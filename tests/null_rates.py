"""How often each test rejects a true null hypothesis at the 5% level.

    python -m tests.null_rates [--repeats N] [--seed 1] [NAME ...]

The responses come from `tests.support.oracle`, which shares no code with ordfit. In every scenario `sex`, `x`
and `w` have effects, the last two linear, while `arm` and `z` have none. Fits by NUTS need
the toolchain that `ordfit install` fetches.
"""

import argparse
import sys
import zlib
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.hypotheses.answers import HypothesesRequest, hypotheses
from ordfit.errors import FitError
from tests.support import oracle
from tests.support.fits import LIMITS
from tests.verdicts import fitted

LEVEL = 0.05
CHANCE = 0.0005  # that a test with exactly that level is called liberal
ARMS = ["a", "b", "c", "d"]
FACTORIAL = "y ~ arm * sex + ns(x, 3) + w + z"


@dataclass(frozen=True)
class Scenario:
    repeats: int
    formula: str = FACTORIAL
    rows: int = 400
    groups: int = 0  # that share an intercept and an arm
    options: dict = field(default_factory=dict)  # without `family` or `link`, each data set draws its own
    is_continuous: bool = False
    asks_contrasts: bool = True


LOGIT = {"family": "cumulative", "link": "logit"}
SURVEY = LOGIT | {"survey": {"cluster": "g", "weights": "weight"}}
NUTS = LOGIT | {"method": "nuts"}
SMOOTH = "y ~ sex + w + s(x, by = sex) + s(z)"
MIXED = "y ~ arm * sex + ns(x, 3) + w + z + (1 | g)"
SCENARIOS = {
    "wald": Scenario(1000),
    "ratio": Scenario(500, options={"test_terms": "likelihood_ratio"}, asks_contrasts=False),
    "cs-disc": Scenario(
        200,
        "y ~ sex + x + w + cs(z)",
        options={"family": "sratio", "link": "logit", "disc": "arm"},
        asks_contrasts=False,
    ),
    "continuous": Scenario(500, options=LOGIT, is_continuous=True),
    "mixed": Scenario(300, MIXED, 600, 100, LOGIT),
    "survey": Scenario(1000, FACTORIAL, 800, 100, SURVEY),
    "smooth": Scenario(500, SMOOTH, options=LOGIT, asks_contrasts=False),
    "nuts": Scenario(200, options=NUTS),
    "nuts-smooth": Scenario(100, SMOOTH, options=NUTS, asks_contrasts=False),
}


def request(scenario, random):
    family, link = random.choice(oracle.FAMILIES), random.choice(["logit", "probit", "cloglog", "loglog"])
    body = {
        "formula": scenario.formula,
        "method": "ml",
        "family": str(family),
        "link": str(link),
    } | scenario.options
    rows, group = scenario.rows, np.arange(scenario.rows) % (scenario.groups or scenario.rows)
    sex, (x, w, z) = random.integers(2, size=rows), random.normal(size=(3, rows))
    eta = 0.5 * (sex - 0.5) + 0.3 * (x + w)
    if scenario.groups:
        eta += random.normal(0, 0.8, scenario.groups)[group]
    if scenario.is_continuous:
        y = np.exp((eta + random.logistic(size=rows)) / 3)
    else:
        thresholds = np.array([-1.0, 0.0, 1.0] if body["family"] == "cumulative" else [-0.6, -0.3, 0.0])
        shares = oracle.probabilities(body["family"], body["link"], thresholds - eta[:, None])
        y = 1 + (random.random((rows, 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
    data = {
        "y": y,
        "arm": np.array(ARMS)[group % len(ARMS)],
        "sex": np.array(["f", "m"])[sex],
        "x": x,
        "w": w,
        "z": z,
    }
    data |= {"g": group, "weight": random.uniform(1, 3, rows)}
    if body["method"] == "nuts":
        body["sampler"] = {"seed": int(random.integers(2**31))}
    return body | {"data": {name: values.tolist() for name, values in data.items()}}


def term_p_values(fit):
    for test in fit.result.term_tests:
        if "arm" in test.term or "z" in test.term:
            yield test.term, test.p_value
        if test.nonlinear:
            yield f"{test.term}, nonlinear", test.nonlinear.p_value


def contrast_p_values(fit):
    def smallest(**body):
        items = effects(fit, EffectsRequest(**body, draws=1000), LIMITS).items
        positive = items[0].probability_positive
        return 2 * min(positive[0], 1 - positive[0]) if positive else min(item.p_value[0] for item in items)

    pairs, two = {"contrast": {"arm": "pairwise"}, "average": "balanced"}, {"contrast": {"arm": ARMS[:2]}}
    if fit.model.method == "ml":
        yield "any pair, Tukey", smallest(**pairs, scale="latent")
        yield "any pair of means, Holm", smallest(**pairs, scale="mean", adjust="holm")
    crossed = {"arm": ARMS[:2], "sex": ["f", "m"]}
    yield "interaction contrast", smallest(contrast=crossed, interaction=True, scale="latent")
    cut = {"scale": "exceedance", "cuts": [1]}
    yield "risk difference", smallest(**two, **cut, average="balanced")
    yield "risk ratio", smallest(**two, **cut, average="balanced", measure="ratio")
    yield "superiority", smallest(**two, average="balanced", measure="superiority")
    [item] = hypotheses(fit, HypothesesRequest(hypotheses=["b[z] > b[arm=d]"]), LIMITS).items
    yield "one-sided hypothesis", item.p_value if item.probability is None else 1 - item.probability
    joint = HypothesesRequest(hypotheses=["b[arm=b] = b[arm=c]", "b[z] = 0"], joint=True)
    yield "joint hypothesis", hypotheses(fit, joint, LIMITS).joint.p_value


def rejections(name, scenario, repeats, seed=1):
    """For each test, whether it rejected in each data set that could be fitted."""
    random, rejected = np.random.default_rng([seed, zlib.crc32(name.encode())]), defaultdict(list)
    for _ in range(repeats):
        try:
            fit = fitted(request(scenario, random))
        except FitError:
            continue
        for test, p_value in (
            *term_p_values(fit),
            *(contrast_p_values(fit) if scenario.asks_contrasts else ()),
        ):
            rejected[test].append(p_value < LEVEL)
    return rejected


def is_liberal(rejected):
    return stats.binom.sf(sum(rejected) - 1, len(rejected), LEVEL) < CHANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SCENARIOS)}; all by default")
    parser.add_argument("--repeats", type=int, help="in place of each scenario's own number")
    parser.add_argument("--seed", type=int, default=1)
    arguments, failed = parser.parse_args(), False
    for name in arguments.names or SCENARIOS:
        scenario = SCENARIOS[name]
        for test, rejected in rejections(
            name, scenario, arguments.repeats or scenario.repeats, arguments.seed
        ).items():
            failed |= is_liberal(rejected)
            mark = "  too many" if is_liberal(rejected) else ""
            print(f"{name:13}{test:26}{np.mean(rejected):6.1%} of {len(rejected)}{mark}", flush=True)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
