"""Smooths, monotonic effects, threshold sets and group terms in `disc` leave the posterior as it is defined.

As in test_stan_coordinates.py, Stan's log density must equal a plain one plus the log determinant of the
sampler's map, up to a constant. Here the plain one is SciPy's, from the reported parameters and the raw data.
"""

import numpy as np
import pytest
from scipy import stats

from ordfit.inference.nuts import output
from ordfit.inference.nuts.program import ensure_program
from ordfit.inference.nuts.stan_data import stan_data
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import Tuning
from ordfit.inference.posterior.modes import find_modes
from ordfit.model.design.encoding import encode
from ordfit.model.parameters import effect_names, flatten, parameter_names
from tests.support import oracle
from tests.support.requests import table
from tests.support.stan import Probe, assert_gradient_matches_differences, design_of

ROWS, ITEMS = 60, {"a": [1, 2, 3, 4], "b": [1, 3, 4], "c": [2]}
RANDOM = np.random.default_rng(3)
DATA = {
    "item": np.resize(list(ITEMS), ROWS),
    "x": RANDOM.uniform(-1, 2, ROWS),
    "k": RANDOM.integers(4, size=ROWS),
    "f": RANDOM.choice(["u", "v"], ROWS),
    "g": RANDOM.integers(3, size=ROWS),
}
DATA["y"] = np.array([RANDOM.choice(ITEMS[item]) for item in DATA["item"]])
BY_ITEM = {"thresholds_by": "item", "levels_by": ITEMS}
NORMAL = stats.norm(0.1, 2).logpdf
GAMMA = stats.gamma(2, scale=1 / 1.5).logpdf
PRIORS = {
    **dict.fromkeys(["threshold", "b", "b_cs", "b_disc"], "normal(0.1, 2)"),
    **dict.fromkeys(["sd", "sd_disc", "sd_smooth"], "gamma(2, 1.5)"),
    "cor_disc": "lkj(1)",
    "simplex": "dirichlet(2.5)",
}
CASES = {
    "monotonic": {"formula": "y ~ f * mo(k)", "disc": "mo(k)"},
    "smooth": {"formula": "y ~ s(x, k = 5) + (1 | g)", "link": "probit"},
    "smooths": {"formula": "y ~ f + s(x, k = 4, by = f)", "disc": "s(x, k = 4)", "family": "sratio"},
    "sets": {"formula": "y ~ x + (1 | g)", **BY_ITEM},
    "sets with cs": {"formula": "y ~ mo(k) + cs(x)", "thresholds_by": "f", "link": "cauchit"},
    "sets in acat": {"formula": "y ~ cs(x)", "family": "acat", **BY_ITEM},
    "disc groups": {"formula": "y ~ x + (1 | g)", "disc": "(1 + x | item)", "family": "cratio"},
    "items": {"formula": "y ~ mo(k) + s(x, k = 4) + (1 | g)", "disc": "f + (1 | item)", **BY_ITEM},
    "dirichlet": {"formula": "y ~ x", "priors": {"threshold": "dirichlet(2)"}, **BY_ITEM},
    "spacing": {"formula": "y ~ x", "disc": "f + (1 | g)", "priors": {"threshold": None}, **BY_ITEM},
}


def named(values, start):
    return np.array([value for name, value in values.items() if name.startswith(start)])


def predictor(design, values, kind):
    """η or log d at each row of the data, without `cs()`."""
    model, total = design.model, np.zeros(ROWS)
    rows = encode(model, table({name: column.tolist() for name, column in DATA.items()}), "")
    is_v, in_disc = DATA["f"] == "v", kind == "b_disc"
    for name, column in {"x": DATA["x"], "f=v": is_v}.items():
        total += values.get(f"{kind}[{name}]", 0) * column
    for name, column in {"mo(k)": 1, "f=v:mo(k)": is_v}.items():
        if f"{kind}[{name}]" in values:
            shares = named(values, f"simplex[{'disc,' if in_disc else ''}{name},")
            total += values[f"{kind}[{name}]"] * 3 * np.r_[0, shares.cumsum()][DATA["k"]] * column
    for column, basis in zip(getattr(model, kind), (rows.disc if in_disc else rows.x).T, strict=True):
        if column.is_spline:
            total += values[f"{kind}[{column.name}]"] * basis
    for group in ("g", "item"):
        for name, column in {"Intercept": 1, "x": DATA["x"]}.items():
            effects = [values.get(f"r{'_disc' * in_disc}[{group}={one},{name}]", 0) for one in DATA[group]]
            total += np.array(effects) * column
    return total


def threshold_sets(case, values):
    """Each one's rows, categories and thresholds."""
    if (by := case.get("thresholds_by")) is None:
        return [(np.ones(ROWS, bool), [1, 2, 3, 4], named(values, "threshold["))]
    return [
        (
            DATA[by] == one,
            case.get("levels_by", {}).get(one, [1, 2, 3, 4]),
            named(values, f"threshold[{by}={one},"),
        )
        for one in np.unique(DATA[by])
    ]


def threshold_prior(case, values, rows, thresholds):
    stated = case.get("priors", PRIORS)["threshold"]
    if stated == "dirichlet(2)":
        shares = oracle.probabilities("cumulative", "logit", thresholds)
        return np.log(shares).sum() + stats.logistic.logpdf(thresholds).sum()
    if stated is not None:
        return NORMAL(thresholds).sum()
    # docs/models.md defines `spacing`, on the scale of the level's own discrimination.
    d = np.exp(values["b_disc[f=v]"] * np.mean(DATA["f"][rows] == "v"))
    gaps = np.diff(thresholds)
    total = stats.t(3, 0, 5 / d).logpdf(np.median(thresholds)) + stats.t(3, 0, 20 / d).logpdf(gaps.sum())
    if len(gaps) == 2:  # the logarithm of their ratio is normal
        total += stats.norm(0, 2.5 * np.sqrt(2)).logpdf(np.log(gaps[0] / gaps[1])) + np.log(
            gaps.sum() / gaps.prod()
        )
    return total


def plain_log_density(case, design, values):
    model = design.model
    eta, d = predictor(design, values, "b"), np.exp(predictor(design, values, "b_disc"))
    b_cs = named(values, "b_cs[") if model.b_cs else np.zeros(3)
    total = NORMAL(b_cs).sum()
    for rows, categories, thresholds in threshold_sets(case, values):
        if len(thresholds):
            own_cs = np.outer(DATA["x"][rows], b_cs[np.array(categories[:-1]) - 1])
            gaps = d[rows, None] * (thresholds - eta[rows, None] - own_cs)
            shares = oracle.probabilities(model.structure.family, model.structure.link, gaps)
            total += np.log(shares[np.arange(rows.sum()), np.searchsorted(categories, DATA["y"][rows])]).sum()
            total += threshold_prior(case, values, rows, thresholds)

    penalised = set()
    for curve, sd in zip(model.smooths, named(values, "sd_smooth["), strict=True):
        names = [f"{curve.block.kind}[{model.columns(curve.block)[j].name}]" for j in curve.columns]
        total += stats.norm(0, sd).logpdf([values[name] for name in names]).sum()
        penalised.update(names)
    total += sum(
        NORMAL(values[name]) for name in values.keys() - penalised if name.startswith(("b[", "b_disc["))
    )
    total += 1.5 * np.log(named(values, "simplex[")).sum() + GAMMA(named(values, "sd")).sum()
    for group in model.groups:
        suffix = "" if group.target == "location" else "_disc"
        sds = named(values, f"sd{suffix}[{group.name},")
        effects = named(values, f"r{suffix}[{group.name}=").reshape(-1, len(sds))
        correlation = np.where(np.eye(len(sds)), 1, values.get(f"cor{suffix}[{group.name},Intercept,x]", 0))
        total += stats.multivariate_normal(cov=np.outer(sds, sds) * correlation).logpdf(effects).sum()
        if suffix and case.get("priors", PRIORS)["threshold"] is None:
            usual = len(effects) / sds[0] ** 2  # the precision of their mean, to which ROWS / 1.5² is added
            total += stats.norm(0, (usual + ROWS / 1.5**2) ** -0.5).logpdf(effects.mean())
            total -= stats.norm(0, usual**-0.5).logpdf(effects.mean())
    return total


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_posterior_is_the_one_that_the_manual_defines(
    cache, tmp_path, monkeypatch, case, many_joint_directions
):
    monkeypatch.setattr(output, "effect_precision", lambda _: np.float64)
    classes = {
        name.partition("[")[0] for name in parameter_names(design_of(DATA, **case | {"priors": {}}).model)
    }
    priors = {
        kind: prior for kind, prior in (PRIORS | case.get("priors", {})).items() if prior and kind in classes
    }
    design = design_of(DATA, **case | {"priors": priors, "center": False})
    model, density = design.model, PosteriorDensity.of(design)
    data = stan_data(density, find_modes(density)[0])
    probe = Probe(ensure_program(cache), data, tmp_path)
    ends = np.cumsum([data["P"], data["n_sd"] + data["n_cor"], data["n_effects"]])

    def reported(raw):
        probe.variables(
            dict(zip(("raw_theta", "raw_covariance", "raw_effects"), np.split(raw, ends[:-1]), strict=True))
        )
        draws = output.Output(density, Tuning(1, 1, 0, 0.8, 10))
        draws.read(0, tmp_path / "out.csv")
        found = draws.posterior().parameters
        values = dict(zip(parameter_names(model), flatten(model, found)[0], strict=True))
        for term, group in enumerate(found.groups):
            values |= dict(zip(effect_names(model, term), group.effects.ravel(), strict=True))
        return values

    def free(values):
        """The last of three shares follows from the others."""
        return np.array(
            [
                value
                for name, value in values.items()
                if not (name.startswith("simplex") and name.endswith(",3]"))
            ]
        )

    gaps = []
    for raw in np.random.default_rng(1).normal(0, 0.6, size=(3, ends[-1])):
        here = reported(raw)
        jacobian = [(free(reported(raw + step)) - free(here)) / 1e-7 for step in 1e-7 * np.eye(len(raw))]
        expected = plain_log_density(case, design, here) + np.linalg.slogdet(jacobian)[1]
        gaps.append(probe.log_density(raw)[0][0] - expected)
        assert_gradient_matches_differences(probe, raw)
    assert np.ptp(gaps) < 1e-5
