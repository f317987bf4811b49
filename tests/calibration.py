"""Simulation-based calibration through a running service: `make calibrate`.

Draw parameters from the prior, simulate responses, fit them by each algorithm, and rank each true
value among the draws. If the posterior is right, the ranks are uniform (Talts et al. 2018).
"""

import argparse
import os
import re
import shutil
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from scipy import stats

import ordfit
from tests.support.jobs import fit
from tests.support.service import client, serve

ROWS, LEVELS, CATEGORIES = 48, 6, [1, 2, 3, 4]
CASES = [
    {"family": "cumulative", "link": "logit", "formula": "y ~ x", "disc": "z"},
    {"family": "sratio", "link": "cloglog", "formula": "y ~ x + cs(z)"},
    {"family": "cratio", "link": "cauchit", "formula": "y ~ x + z"},
    {"family": "acat", "link": "probit", "formula": "y ~ x + z"},
    {"family": "cumulative", "link": "probit", "formula": "y ~ x + (1 + x | g)"},
    {"family": "sratio", "link": "logit", "formula": "y ~ x + (1 | g) + (1 | h)"},
    {"family": "cratio", "link": "loglog", "formula": "y ~ x + (1 | g)"},
    {"family": "acat", "link": "logit", "formula": "y ~ x + (1 + x || g)"},
    {"family": "cumulative", "link": "logit", "formula": "y ~ x", "priors": {"threshold": "spacing(0, 0.3)"}},
    {"family": "cumulative", "link": "logit", "formula": "y ~ 1 + (1 + far | g)"},
    {"family": "cumulative", "link": "logit", "formula": "y ~ s(x, k = 6)"},
    {"family": "sratio", "link": "probit", "formula": "y ~ z * mo(k)"},
    {"family": "cumulative", "link": "probit", "formula": "y ~ x + (1 | g)", "thresholds_by": "z"},
    {"family": "acat", "link": "logit", "formula": "y ~ x + (1 | h)", "disc": "(1 | g)"},
]
# Metropolis chains take the models with no smooth and at most one group term, which is in η.
AUTO_CASES = [
    case | {"algorithm": "auto"}
    for case in CASES
    if case["formula"].count("| ") <= 1 and "s(x" not in case["formula"] and "|" not in case.get("disc", "")
]
# Each class's prior as ordfit takes it, and as NumPy draws it. With two coefficients lkj(2) is a beta.
PRIORS = {
    "threshold": ("normal(0, 1.2)", lambda random: random.normal(0, 1.2)),
    "b": ("normal(0, 0.7)", lambda random: random.normal(0, 0.7)),
    "b_cs": ("normal(0, 0.5)", lambda random: random.normal(0, 0.5)),
    "b_disc": ("normal(0, 0.3)", lambda random: random.normal(0, 0.3)),
    "sd": ("gamma(3, 4)", lambda random: random.gamma(3, 1 / 4)),
    "sd_disc": ("gamma(3, 8)", lambda random: random.gamma(3, 1 / 8)),
    "sd_smooth": ("gamma(3, 4)", lambda random: random.gamma(3, 1 / 4)),
    "simplex": ("dirichlet(1.5)", lambda random: random.gamma(1.5)),  # then divided by their sum
    "cor": ("lkj(2)", lambda random: 2 * random.beta(2, 2) - 1),
}
FALSE_ALARMS = 0.01  # the chance that a correct sampler fails a whole run
# Without this line the program favours small SDs, the more so the more predictors vary only between groups.
JACOBIAN = "jacobian += -0.5 * sum(log(precision));"
FAULTY_CASE = {"family": "cumulative", "link": "logit", "formula": "y ~ u + v + (1 | g)"}


def predictors():
    random, row = np.random.default_rng(0), np.arange(ROWS)
    columns = {"x": random.normal(0.3, 1, ROWS), "z": row // 24, "g": row % LEVELS, "h": row // 2 % 8}
    columns |= {name: random.normal(size=LEVELS)[columns["g"]] for name in "uv"}
    columns["k"] = row // 3 % 4
    columns["far"] = 1.5 + columns["x"] / 2  # far enough from 0 to be sampled centred
    return {name: values.tolist() for name, values in columns.items()}


def post(http, path, body):
    return http.post(path, json=body).raise_for_status().json()


def class_of(name):
    return name.partition("[")[0]


def spaced_thresholds(random, scale=0.3):
    """Three from spacing(0, scale), as docs/models.md defines it."""
    middle, width = scale * random.standard_t(3), abs(4 * scale * random.standard_t(3))
    gaps = random.lognormal(0, 2.5, 2)
    return (middle + width * np.array([-gaps[0], 0, gaps[1]]) / gaps.sum()).tolist()


def draw_truth(model, names, random):
    truth = {name: PRIORS[class_of(name)][1](random) for name in names}
    together = defaultdict(list)  # the thresholds of one set, or the shares of one simplex
    for name in names:
        together[re.sub(r"\d+]$", "", name)].append(name)
    for start, own in together.items():
        values = np.array([truth[name] for name in own])
        if class_of(start) == "threshold" and model["family"] == "cumulative":
            values = spaced_thresholds(random) if "priors" in model else np.sort(values)
        elif class_of(start) == "simplex":
            values /= values.sum()
        elif start.startswith("b[s("):  # the first is the straight line
            values[1:] = random.normal(0, truth[f"sd_smooth[{start.removeprefix('b[')}]"], len(own) - 1)
        truth |= dict(zip(own, map(float, values), strict=True))
    return truth


def one_simulation(http, model, algorithm, names, seed):
    """Each true value's rank among thinned draws, spread over (0, 1); and the fit's diagnostics."""
    random = np.random.default_rng(seed)
    truth = draw_truth(model, names, random)
    noise = int(random.integers(2**31))  # `seed` itself would replay the stream that drew the truth
    body = {**model, "data": predictors(), "parameters": truth, "seed": noise}
    simulated = post(http, "/v1/simulations", body)
    if len(set(simulated["data"]["y"])) == 1:
        # Choosing by the data keeps ranks uniform.
        return one_simulation(http, model, algorithm, names, seed + 10**6)
    priors = {class_of(name): PRIORS[class_of(name)][0] for name in names} | model.get("priors", {})
    sampler = {"seed": seed, "algorithm": algorithm}
    job = fit(
        http,
        {**model, "data": simulated["data"], "priors": priors, "center": False, "sampler": sampler},
    )
    draws = http.get(f"/v1/jobs/{job['id']}/draws", params={"parameters": list(priors)}).json()["parameters"]
    http.delete(f"/v1/jobs/{job['id']}")
    thinned = np.array([draws[name][::10] for name in names])
    below = (thinned < np.array(list(truth.values()))[:, None]).sum(axis=1)
    return (below + random.random(len(names))) / (thinned.shape[1] + 1), job["result"]["diagnostics"]


def calibrate(http, case, simulations, first_seed):
    """Prints a row. Returns p-values for each parameter's ranks, and for their distances from the middle."""
    model = {**case, "levels": {"y": CATEGORIES}}
    algorithm = model.pop("algorithm", "nuts")
    data = {**predictors(), "y": np.resize(CATEGORIES, ROWS).tolist()}
    names = post(http, "/v1/validations", {**model, "data": data})["parameters"]
    with ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        seeds = range(first_seed, first_seed + simulations)
        ranks, diagnostics = zip(
            *pool.map(lambda seed: one_simulation(http, model, algorithm, names, seed), seeds), strict=True
        )
    ranks = np.array(ranks)
    p = [stats.cramervonmises(column, "uniform").pvalue for column in [*ranks.T, *np.abs(2 * ranks.T - 1)]]
    formula = (case["formula"] + (f", disc {case['disc']}" if "disc" in case else "")).replace("|", r"\|")
    formula += f", thresholds by {case['thresholds_by']}" if "thresholds_by" in case else ""
    formula += ", spacing" if "priors" in case else ""
    covered = np.mean(np.abs(ranks - 0.5) < 0.45)
    converged = sum(one["converged"] for one in diagnostics)
    by_metropolis = (
        sum(one["algorithm"] == "metropolis" for one in diagnostics) if algorithm == "auto" else ""
    )
    cells = (
        case["family"],
        case["link"],
        f"`{formula}`",
        by_metropolis,
        converged,
        f"{covered:.1%}",
        f"{min(p):.2g}",
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return p


def run(cases, simulations, directory):
    with serve(directory) as served, client(served.url) as http:
        return [
            p for n, case in enumerate(cases) for p in calibrate(http, case, simulations, n * simulations)
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="just the cases that hold this, such as auto"
    )
    options = parser.parse_args()
    simulations = options.simulations
    print("| Family | Link | Model | By Metropolis | Converged | In the 90% interval | Smallest p |")
    print("|---" * 7 + "|")
    with TemporaryDirectory() as name:
        directory = Path(name)
        p = run([case for case in CASES + AUTO_CASES if options.only in str(case)], simulations, directory)
        limit = FALSE_ALARMS / len(p)
        print(f"\n{len(p)} tests, which fail below p = {limit:.1g}.")
        if options.only:
            sys.exit(int(min(p) < limit))

        print("Now with one Jacobian term left out:\n")
        package = shutil.copytree(Path(ordfit.__file__).parent, directory / "faulty" / "ordfit")
        program = package / "stan" / "change_of_variables.stan"
        assert JACOBIAN in program.read_text()
        program.write_text(program.read_text().replace(JACOBIAN, "", 1))  # that of step 2
        with patch.dict(os.environ, PYTHONPATH=str(package.parent), PYTHONSAFEPATH="1"):
            faulty = run([FAULTY_CASE], simulations, package.parent)
    holds, caught = min(p) >= limit, min(faulty) < limit
    print(f"\nCalibration {'holds' if holds else 'FAILS'}. The fault was {'caught' if caught else 'MISSED'}.")
    sys.exit(not (holds and caught))


if __name__ == "__main__":
    main()
