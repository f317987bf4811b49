"""Bambi on nutpie: compile once, then time sampling and LOO for each seed."""

import json
import re
import time
from importlib.metadata import version
from pathlib import Path

import arviz as az
import bambi as bmb
import numpy as np
import nutpie
import pandas as pd
import pymc as pm

task = json.loads(Path("task.json").read_text())
data = pd.read_csv("data.csv")
response = task["formula"].split()[0]
data[response] = pd.Categorical(data[response], task["levels"].get(response), ordered=True)
count = len(data[response].cat.categories) - 1
for group in re.findall(r"\| (\w+)\)", task["formula"]):
    data[group] = data[group].astype(str)

ordered = {"transform": pm.distributions.transforms.ordered} if task["family"] == "cumulative" else {}
priors = {
    # The means differ only so that the chains start in order.
    "threshold": bmb.Prior("Normal", mu=np.linspace(-0.1, 0.1, count), sigma=5, **ordered),
    "common": bmb.Prior("Normal", mu=0, sigma=2.5),
    "group_specific": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfStudentT", nu=3, sigma=2.5)),
}
started = time.perf_counter()
formula = task["formula"].replace("factor(", "C(").replace("||", "|")
model = bmb.Model(formula, data, family=task["family"], link=task["link"], priors=priors)
model.build()
graph = model.backend.model
free = [variable.name for variable in graph.free_RVs]
compiled = nutpie.compile_pymc_model(graph, var_names=free)


def fit(seed, draws, tune):
    """The trace, and the seconds spent sampling and on LOO."""
    start = time.perf_counter()
    trace = nutpie.sample(
        compiled, draws=draws, tune=tune, chains=4, cores=task["cores"], seed=seed, progress_bar=False
    )
    sampled = time.perf_counter()
    pm.compute_log_likelihood(trace, model=graph, progressbar=False)
    if draws > 10:
        az.loo(trace)
    return trace, sampled - start, time.perf_counter() - sampled


fit(0, 5, 5)  # leaves nothing to be compiled during a timed run
compile_seconds = time.perf_counter() - started

runs = []
for seed in task["seeds"]:
    short = task["draws"] < 1000
    trace, sampling, loo = fit(
        seed, task["draws"], task["draws"] if short else None
    )  # None: nutpie's own choice
    if short:
        steps, warmup_steps = (
            float(trace.sample_stats.n_steps.sum()),
            float(trace.warmup_sample_stats.n_steps.sum()),
        )
        sampling *= steps / (steps + warmup_steps)
    names = [
        "threshold",
        *(n for n in free if "|" not in n and n != "threshold"),
        *(n for n in free if "sigma" in n),
    ]
    draws = np.hstack([trace.posterior[name].values.reshape(4 * task["draws"], -1) for name in names])
    runs.append({"seconds": sampling + loo, "draws": draws.T.tolist()})

versions = f"Bambi {version('bambi')} on nutpie {version('nutpie')}"
Path("answer.json").write_text(json.dumps({"version": versions, "compile": compile_seconds, "runs": runs}))
