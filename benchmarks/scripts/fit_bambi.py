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


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def seconds_since(start, cores=1):
    """The lesser of the elapsed time, and the CPU time if it kept `cores` busy."""
    return float(min((clocks() - start) / [1, cores]))


started = clocks()
formula = task["formula"].replace("factor(", "C(").replace("||", "|")
model = bmb.Model(formula, data, family=task["family"], link=task["link"], priors=priors)
model.build()
graph = model.backend.model
free = [variable.name for variable in graph.free_RVs]
compiled = nutpie.compile_pymc_model(graph, var_names=free)


def sample(seed, draws, tune):
    return nutpie.sample(
        compiled, draws=draws, tune=tune, chains=4, cores=task["cores"], seed=seed, progress_bar=False
    )


if not task["short"]:  # leaves nothing to be compiled during a timed run
    pm.compute_log_likelihood(sample(0, 5, 5), model=graph, progressbar=False)
compile_seconds = seconds_since(started)

runs = []
for seed in task["seeds"]:
    started = clocks()
    trace = sample(seed, task["draws"], task["draws"] if task["short"] else None)  # None: nutpie's own choice
    seconds = seconds_since(started, min(task["cores"], 4))
    if task["short"]:
        steps = float(trace.sample_stats.n_steps.sum())
        seconds *= steps / (steps + float(trace.warmup_sample_stats.n_steps.sum()))
    else:
        started = clocks()
        pm.compute_log_likelihood(trace, model=graph, progressbar=False)
        az.loo(trace)
        seconds += seconds_since(started)
    draws = {
        f"{name}[{index + 1}]": column.tolist()
        for name in free
        if "|" not in name or name.endswith("_sigma")
        for index, column in enumerate(trace.posterior[name].values.reshape(4 * task["draws"], -1).T)
    }
    runs.append({"seconds": seconds, "draws": draws, "divergences": int(trace.sample_stats.diverging.sum())})
    if seconds > task["patience"]:
        break

versions = f"Bambi {version('bambi')} on nutpie {version('nutpie')}"
Path("answer.json").write_text(json.dumps({"version": versions, "compile": compile_seconds, "runs": runs}))
