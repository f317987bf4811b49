"""statsmodels' OrderedModel, which has only Wald intervals."""

import json
import time
from pathlib import Path

import pandas as pd
import statsmodels
from statsmodels.miscmodels.ordinal_model import OrderedModel

data = pd.read_csv("data.csv")
x = data.drop(columns="y")
started = time.perf_counter()
fit = OrderedModel(data["y"], x, distr="logit").fit(method="lbfgs", disp=False)
intervals = fit.conf_int().loc[x.columns]
seconds = time.perf_counter() - started
slopes = [list(fit.params[x.columns]), list(intervals[0]), list(intervals[1])]
answer = {"version": f"statsmodels {statsmodels.__version__}", "seconds": seconds, "slopes": slopes}
Path("answer.json").write_text(json.dumps(answer))
