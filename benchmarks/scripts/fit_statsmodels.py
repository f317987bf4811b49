"""statsmodels' OrderedModel, with its standard errors."""

import json
import time
from pathlib import Path

import pandas as pd
import statsmodels
from statsmodels.miscmodels.ordinal_model import OrderedModel

task = json.loads(Path("task.json").read_text())
data = pd.read_csv("data.csv")
x = data.drop(columns="y")

seconds = []
while len(seconds) < task["calls"] and sum(seconds) < task["patience"]:
    started, used = time.perf_counter(), time.process_time()
    fit = OrderedModel(data["y"], x, distr=task["link"]).fit(method="lbfgs", disp=False)
    errors = fit.bse[x.columns]
    seconds.append(min(time.perf_counter() - started, time.process_time() - used))

answer = {
    "version": f"statsmodels {statsmodels.__version__}",
    "seconds": seconds,
    "converged": bool(fit.mle_retvals["converged"]),
    "slopes": list(fit.params[x.columns]),
    "errors": list(errors),
    "log_likelihood": fit.llf,
}
Path("answer.json").write_text(json.dumps(answer))
